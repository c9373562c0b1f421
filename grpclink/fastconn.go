package grpclink

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/ucxrx/ucxrx/link"
)

// fastConn is a client's connection of the fast path. Once it is retired, it closes after its last call.
type fastConn struct {
	link      *link.Peer
	path      Path
	peer      peer.Peer
	authority string
	private   bool // it may carry credentials that require transport security

	calls   atomic.Int64 // that are open, plus retiredMark
	retire  func()
	retired chan struct{}
	unused  chan struct{} // closed when it is retired and has no call
}

const retiredMark = 1 << 62

// dialFast makes one try.
func (c *Conn) dialFast(ctx context.Context, like *http2Socket) (*fastConn, error) {
	if err := checkDistance(like.conn); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(withValuesOf{ctx, like.values}, connectTime)
	defer cancel()
	conn, auth, err := c.openSocket(ctx, like)
	if err != nil {
		return nil, err
	}
	p, err := c.node.DialConn(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := probe(ctx, p); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	f := &fastConn{link: p, path: Path(p.Route()), authority: like.authority, retired: make(chan struct{}), unused: make(chan struct{})}
	f.peer = peer.Peer{Addr: p.RemoteAddr(), LocalAddr: p.LocalAddr(), AuthInfo: authInfoOn(f.path, auth)}
	f.private = f.path != RDMA && credentials.CheckSecurityLevel(auth, credentials.PrivacyAndIntegrity) == nil
	f.retire = sync.OnceFunc(func() {
		close(f.retired)
		f.count(retiredMark)
	})
	_, endEvents := beginConnEvents(peer.NewContext(context.Background(), f.describe()), c.cfg.StatsHandlers, clientSide)
	c.spawn(func() {
		select {
		case <-f.unused:
		case <-p.Done():
		}
		_ = p.Close() // it has no call that could be told
		endEvents()
	})
	return f, nil
}

func (c *Conn) openSocket(ctx context.Context, like *http2Socket) (net.Conn, credentials.AuthInfo, error) {
	dial, creds := c.cfg.Link.Dial, c.cfg.Credentials
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	socket, err := dial(ctx, like.network, like.addr)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })() // not all credentials heed their context
	conn, auth, err := creds.ClientHandshake(ctx, like.authority, readyFor(creds, socket))
	if err != nil {
		_ = socket.Close()
	}
	return conn, auth, err
}

// probe makes a call that names no method, which reaches no handler. Only a grpclink
// server of this version answers it with an ending, so no program's call meets another.
func probe(ctx context.Context, p *link.Peer) error {
	reply, err := p.Call(ctx, 0, new(opening).appendTo(nil))
	if err != nil {
		return err
	}
	defer reply.Release()
	_, err = new(ending).parse(reply.Bytes())
	return err
}

func (f *fastConn) hasFailed() bool { return f.link.State() == link.Failed }

// describe gives a copy, since programs may change it.
func (f *fastConn) describe() *peer.Peer {
	described := f.peer
	return &described
}

// enter reports false if f is retired. Else the call must leave.
func (f *fastConn) enter() bool {
	for {
		calls := f.calls.Load()
		if calls >= retiredMark {
			return false
		}
		if f.calls.CompareAndSwap(calls, calls+1) {
			return true
		}
	}
}

func (f *fastConn) leave() { f.count(-1) }

func (f *fastConn) count(change int64) {
	if f.calls.Add(change) == retiredMark {
		close(f.unused)
	}
}
