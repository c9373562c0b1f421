package grpclink

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"
)

// Our balancer chooses nothing. It stands between grpc-go and the balancer that the service
// config asks for, its child, to learn that one's connections and its picker.
const balancerName = "grpclink"

func init() { balancer.Register(balancerBuilder{}) }

type balancerBuilder struct{}

func (balancerBuilder) Name() string { return balancerName }

func (balancerBuilder) ParseConfig(text json.RawMessage) (_ serviceconfig.LoadBalancingConfig, err error) {
	cfg := new(balancerConfig)
	if json.Unmarshal(text, cfg) != nil || balancer.Get(cfg.Child) == nil {
		return nil, errNamedBalancer
	}
	if parser, ok := balancer.Get(cfg.Child).(balancer.ConfigParser); ok {
		if cfg.parsed, err = parser.ParseConfig(cfg.ChildConfig); err != nil {
			return nil, fmt.Errorf("%s: %w", cfg.Child, err)
		}
	}
	return cfg, nil
}

var errNamedBalancer = errors.New("grpclink: its balancer is for its own use: name another in the service config")

func (balancerBuilder) Build(cc balancer.ClientConn, options balancer.BuildOptions) balancer.Balancer {
	noting, _ := options.DialCreds.(notingCredentials)
	return &parentBalancer{conn: noting.conn, cc: cc, options: options}
}

// parentBalancer replaces its child when the config asks for another. grpc-go calls it from one goroutine.
type parentBalancer struct {
	conn    *Conn // nil in a ClientConn that is not ours
	cc      balancer.ClientConn
	options balancer.BuildOptions
	child   *child // nil before the first config
}

func (b *parentBalancer) UpdateClientConnState(state balancer.ClientConnState) error {
	cfg, ours := state.BalancerConfig.(*balancerConfig)
	if !ours || b.conn == nil {
		return errNamedBalancer
	}
	if b.child == nil || b.child.name != cfg.Child || b.child.http2Only != cfg.HTTP2Only {
		b.Close()
		b.child = &child{ClientConn: b.cc, conn: b.conn, name: cfg.Child, http2Only: cfg.HTTP2Only, backends: map[*backend]bool{}}
		b.child.balancer = balancer.Get(cfg.Child).Build(b.child, b.options)
	}
	state.BalancerConfig = cfg.parsed
	return b.child.balancer.UpdateClientConnState(state)
}

func (b *parentBalancer) ResolverError(err error) {
	if b.child != nil {
		b.child.balancer.ResolverError(err)
	}
}

func (b *parentBalancer) ExitIdle() {
	if b.child != nil {
		b.child.balancer.ExitIdle()
	}
}

// UpdateSubConnState is never called, since each of our SubConns has a listener.
func (*parentBalancer) UpdateSubConnState(balancer.SubConn, balancer.SubConnState) {}

func (b *parentBalancer) Close() {
	if b.child != nil {
		b.child.close()
	}
}

// child is one balancer, and the ClientConn that it sees.
type child struct {
	balancer.ClientConn
	conn      *Conn
	name      string
	http2Only bool
	balancer  balancer.Balancer

	mu       sync.Mutex
	backends map[*backend]bool // nil once it is closed
}

func (c *child) NewSubConn(addrs []resolver.Address, options balancer.NewSubConnOptions) (_ balancer.SubConn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backends == nil {
		return nil, errors.New("grpclink: the balancer is closed")
	}
	b, listener := new(backend), options.StateListener
	if listener == nil {
		listener = func(state balancer.SubConnState) { c.balancer.UpdateSubConnState(b, state) } //nolint:staticcheck // older balancers need it
	}
	options.StateListener = func(state balancer.SubConnState) {
		if c.follow(b, state) {
			listener(state)
		}
	}
	if b.SubConn, err = c.ClientConn.NewSubConn(b.mark(addrs), options); err != nil { //nolint:staticcheck // there is no other way
		return nil, err
	}
	c.backends[b] = true
	return b, nil
}

// follow reports false once the child is closed.
func (c *child) follow(b *backend, state balancer.SubConnState) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backends == nil {
		return false
	}
	b.endSession()
	switch state.ConnectivityState {
	case connectivity.Ready:
		b.session.Store(c.conn.beginSession(b.socket.Load(), c.http2Only))
	case connectivity.Shutdown:
		delete(c.backends, b)
	}
	return true
}

func (*child) RemoveSubConn(sc balancer.SubConn) { sc.Shutdown() }

func (*child) UpdateAddresses(sc balancer.SubConn, addrs []resolver.Address) {
	sc.UpdateAddresses(addrs) //nolint:staticcheck // older balancers need it
}

// UpdateState gives the picker to our calls first, so that none sees a ClientConn that is ready without it.
func (c *child) UpdateState(state balancer.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backends == nil {
		return
	}
	picker := &sharedPicker{conn: c.conn, own: state.Picker}
	c.conn.views.update(func(v *view) { v.picker, v.http2Only = picker, c.http2Only })
	state.Picker = picker
	c.ClientConn.UpdateState(state)
}

// close lets the calls that are open on its connections run to their end.
func (c *child) close() {
	c.mu.Lock()
	backends := c.backends
	c.backends = nil
	c.mu.Unlock()
	c.conn.views.update(func(v *view) { v.picker = nil })
	c.balancer.Close()
	for b := range backends {
		b.endSession()
		b.Shutdown()
	}
}
