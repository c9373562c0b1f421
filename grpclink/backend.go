package grpclink

import (
	"context"
	"net"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"

	"github.com/ucxrx/ucxrx/link"
)

// backend is a SubConn: one server, as a balancer sees it. It learns how grpc-go has
// reached that server, so that the fast path goes the same way, and passes no proxy by.
type backend struct {
	balancer.SubConn
	dialled atomic.Pointer[string]      // the latest address that Link.Dial was asked for
	socket  atomic.Pointer[http2Socket] // the latest
	session atomic.Pointer[session]     // nil unless it is ready
}

// http2Socket is a connection of grpc-go's, with all that it takes to make another like it.
type http2Socket struct {
	conn          net.Conn
	network, addr string
	authority     string
	values        context.Context // has what credentials and dialers may ask about the address
}

type backendKey struct{}

// mark lets backendOf find b when grpc-go connects to one of addrs.
func (b *backend) mark(addrs []resolver.Address) []resolver.Address {
	addrs = slices.Clone(addrs)
	for i := range addrs {
		addrs[i].Attributes = addrs[i].Attributes.WithValue(backendKey{}, b)
	}
	return addrs
}

// backendOf takes the context of a dial or a handshake. One that is not ours gets a backend that nobody uses.
func backendOf(ctx context.Context) *backend {
	if b, ok := credentials.ClientHandshakeInfoFromContext(ctx).Attributes.Value(backendKey{}).(*backend); ok {
		return b
	}
	return new(backend)
}

func (b *backend) UpdateAddresses(addrs []resolver.Address) {
	b.SubConn.UpdateAddresses(b.mark(addrs)) //nolint:staticcheck // older balancers need it
}

func (b *backend) endSession() {
	if s := b.session.Swap(nil); s != nil {
		s.end()
	}
}

// dialOwnWay is grpc-go's dialer if Link.Dial is set.
func (c *Conn) dialOwnWay(ctx context.Context, target string) (net.Conn, error) {
	backendOf(ctx).dialled.Store(&target)
	network, addr, _ := link.ParseAddress(target) // what it cannot read is the dialer's business
	return c.cfg.Link.Dial(ctx, network, addr)
}

// notingCredentials tell each backend of its sockets. They also lead our balancer to its Conn.
type notingCredentials struct {
	credentials.TransportCredentials
	conn *Conn
}

func (n notingCredentials) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	b := backendOf(ctx)
	socket := &http2Socket{conn: conn, authority: authority, values: context.WithoutCancel(ctx)}
	if target := b.dialled.Load(); target != nil {
		socket.network, socket.addr, _ = link.ParseAddress(*target)
	} else {
		socket.network, socket.addr = conn.RemoteAddr().Network(), conn.RemoteAddr().String()
	}
	b.socket.Store(socket)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(tcpKeepAlive) // the handshake finds a broken socket
	}
	return n.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (n notingCredentials) Clone() credentials.TransportCredentials {
	return notingCredentials{n.TransportCredentials.Clone(), n.conn}
}
