package link_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// theTag is on all of a Job's messages.
	theTag = 7
)

func TestMain(m *testing.M) {
	tp.Init(tp.Roles{"node": func() error { return tp.Serve(new(remote)) }})
	goleak.VerifyTestMain(m)
}

// Setup is the part of a Config that a child can be sent.
type Setup struct {
	Name              string
	Transport         string // or empty, for UCX as it is
	UCX               ucp.Config
	MaxSize, MaxBytes int
	Spin              time.Duration
	SlowDial          bool
	SmallBuffers      bool
	DefaultTimes      bool
	TLS               tlsWay
	AllowPlainRDMA    bool
}

// Job is a stream of messages or calls. The content of the i-th is tp.Fill's for i.
type Job struct {
	N     int // negative: until Halt
	Sizes []int
	Calls bool // and each reply must be an echo
}

func (j Job) run(ctx context.Context, p *link.Peer, halted *atomic.Bool) (n int, err error) {
	var buffer []byte
	for ; n != j.N && (halted == nil || !halted.Load()); n++ {
		size := j.Sizes[n%len(j.Sizes)]
		if size > len(buffer) {
			buffer = make([]byte, size)
		}
		data := tp.Fill(ucp.Tag(n), buffer[:size])
		if !j.Calls {
			if err = p.Send(ctx, theTag, data); err != nil {
				return n, err
			}
			continue
		}
		reply, err := p.Call(ctx, theTag, data)
		if err != nil {
			return n, err
		}
		if len(reply.Bytes()) != size || !tp.Intact(ucp.Tag(n), reply.Bytes()) || reply.Tag() != theTag || reply.From() != p {
			return n, fmt.Errorf("reply %d is wrong", n)
		}
		reply.Release()
	}
	return n, nil
}

// remote is a node in a child. Its methods have the shape that net/rpc wants.
type remote struct {
	setup  atomic.Pointer[Setup]
	node   atomic.Pointer[link.Node]
	peer   atomic.Pointer[link.Peer]
	halted atomic.Bool
	cancel atomic.Pointer[context.CancelFunc] // of the latest Call
	tp.Squeezer
}

func (r *remote) Open(s Setup, _ *bool) error {
	cfg := link.Config{Name: s.Name, UCX: s.UCX, MaxSize: s.MaxSize, MaxBytes: s.MaxBytes, Spin: s.Spin, AllowPlainRDMA: s.AllowPlainRDMA}
	if !s.DefaultTimes {
		cfg.Linger, cfg.StallTime = tp.Patience, tp.Patience
	}
	if s.SlowDial {
		cfg.Dial = dialSlowly
	}
	if s.SmallBuffers {
		cfg.Dial = (&net.Dialer{Control: smallBuffers}).DialContext
	}
	s.TLS.configure(&cfg)
	r.setup.Store(&s)
	n, err := link.New(testlink.Config(s.Transport, cfg))
	r.node.Store(n)
	return err
}

func (r *remote) Dial(addr string, _ *bool) error {
	p, err := r.node.Load().Dial(context.Background(), addr)
	r.peer.Store(p)
	return err
}

func (r *remote) Listen(addr string, bound *string) error {
	network, addr, _ := link.ParseAddress(addr) // a bad one fails below
	l, err := net.Listen(network, addr)
	if s := r.setup.Load(); err == nil {
		*bound = l.Addr().String()
		go func() { _ = r.node.Load().Serve(s.TLS.listener(testlink.Listener(s.Transport, l))) }()
	}
	return err
}

func (r *remote) Run(j Job, n *int) (err error) {
	*n, err = j.run(context.Background(), r.peer.Load(), &r.halted)
	return err
}

func (r *remote) Halt(bool, *bool) error { r.halted.Store(true); return nil }

func (r *remote) Echo(bool, *bool) error { return echo(r.node.Load()) }

// echo answers calls with their own content, and drops other messages.
func echo(n *link.Node) error {
	for ctx := context.Background(); ; {
		m, err := n.Recv(ctx)
		if err != nil {
			return err
		}
		if m.IsCall() {
			_ = m.Reply(ctx, m.Bytes()) // the caller sees a failure
		}
		m.Release()
	}
}

func (r *remote) Stats(_ bool, s *link.Stats) error { *s = r.node.Load().Stats(); return nil }

func (r *remote) Close(bool, *bool) error { return r.node.Load().Close() }

func (r *remote) PeerError(bool, *bool) error {
	<-r.peer.Load().Done()
	return r.peer.Load().Err()
}

// child is a remote, as the test sees it.
type child struct{ *tp.Process }

func startChild(t testing.TB, s Setup, wrapper ...string) child {
	c := child{tp.Spawn(t, "node", wrapper...)}
	tp.Call[bool](c.Process, "Open", s)
	return c
}

func (c child) start(method string) <-chan error { return tp.Go(c.Process, method, true, new(bool)) }
func (c child) dial(addr string) <-chan error    { return tp.Go(c.Process, "Dial", addr, new(bool)) }
func (c child) run(j Job) <-chan error           { return tp.Go(c.Process, "Run", j, new(int)) }

// rig is a node in this process that serves on the loopback interface.
type rig struct {
	*testing.T
	transport string
	defaults  *tp.Route // or nil
	node      *link.Node
	addr      string
	next      map[*link.Peer]int // the number of each peer's next message

	smallBuffers bool // in its clients' sockets
}

func newNode(t testing.TB, transport string, cfg link.Config) *link.Node {
	cfg.Linger, cfg.StallTime = cmp.Or(cfg.Linger, tp.Patience), cmp.Or(cfg.StallTime, tp.Patience)
	n, err := link.New(testlink.Config(transport, cfg))
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() }) // children may have been killed
	return n
}

func newRig(t *testing.T, transport string, cfg link.Config) *rig {
	cfg.Name = "server"
	r := &rig{T: t, transport: transport, node: newNode(t, transport, cfg), next: map[*link.Peer]int{}}
	r.addr = r.serve(net.Listen("tcp", "127.0.0.1:0"))
	return r
}

func (r *rig) serve(l net.Listener, err error) (addr string) {
	require.NoError(r, err)
	served := later(func() error { return r.node.Serve(testlink.Listener(r.transport, l)) })
	r.Cleanup(func() {
		_ = r.node.Close()
		require.ErrorIs(r, tp.Await(r, served), net.ErrClosed)
	})
	return l.Addr().String()
}

func everywhere(t *testing.T, cfg link.Config, f func(*rig)) {
	testlink.Each(t, func(t *testing.T, transport string) { f(newRig(t, transport, cfg)) })
}

// withDefaults is everywhere for nodes that have no settings at all.
func withDefaults(t *testing.T, f func(*rig)) {
	tp.EachRoute(t, func(t *testing.T, route tp.Route) { f(defaultRig(t, route)) })
}

// defaultRig stretches the default times only on RDMA, where the device may be emulated.
func defaultRig(t *testing.T, route tp.Route) *rig {
	node := newNode(t, "", link.Config{UCX: route.UCX, Linger: tp.Slowed(2 * time.Second), StallTime: tp.Slowed(5 * time.Second)})
	r := &rig{T: t, transport: route.Transport, defaults: &route, node: node, next: map[*link.Peer]int{}}
	r.addr = r.serve(net.Listen("tcp", "127.0.0.1:0"))
	return r
}

// client connects a child, and returns the server's view of it.
func (r *rig) client(name string) (child, *link.Peer) {
	r.Helper()
	setup, wrapper := Setup{Name: name, Transport: r.transport, SmallBuffers: r.smallBuffers}, []string(nil)
	if d := r.defaults; d != nil {
		setup.Transport, setup.UCX, setup.DefaultTimes, wrapper = "", d.UCX, r.transport != "rc", d.Wrapper
	}
	c := startChild(r, setup, wrapper...)
	r.succeeds(c.dial(r.addr))
	return c, r.peer(name)
}

func (r *rig) peer(name string) (peer *link.Peer) {
	tp.Eventually(r, tp.Patience, "the server has the peer", func() bool {
		for _, p := range r.node.Peers() {
			if p.Name() == name && p.State() == link.Connected {
				peer = p
			}
		}
		return peer != nil
	})
	return peer
}

func (r *rig) succeeds(result <-chan error) {
	r.Helper()
	require.NoError(r, tp.Await(r, result))
}

// recv's message is released already, which leaves all but its bytes.
func (r *rig) recv() link.Message {
	r.Helper()
	m, err := r.node.Recv(tp.Context(r))
	require.NoError(r, err)
	m.Release()
	return m
}

// step receives one message of a Job, checks that it is its sender's next, and answers it.
func (r *rig) step(ctx context.Context) (*link.Peer, error) {
	m, err := r.node.Recv(ctx)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	p := m.From()
	if m.Tag() != theTag || !tp.Intact(ucp.Tag(r.next[p]), m.Bytes()) {
		return p, fmt.Errorf("message %d from %s is wrong", r.next[p], p.Name())
	}
	if r.next[p]++; m.IsCall() {
		if err = m.Reply(ctx, m.Bytes()); errors.Is(err, ucp.ErrPeerGone) {
			err = nil
		}
	}
	return p, err
}

func (r *rig) steps(n int) {
	r.Helper()
	for ctx := tp.Context(r); n > 0; n-- {
		if _, err := r.step(ctx); err != nil {
			require.NoError(r, err)
		}
	}
}

func later(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func second[T any](_ T, err error) error { return err }

// edgeSizes lie on both sides of each change in how a message travels.
var edgeSizes = []int{0, 8, 13, 4*kib - 16, 4*kib - 7, 4*kib + 1, 16 * kib, 16*kib + 1, 64 * kib, 64*kib + 1, mib, 3, 3, 3}
