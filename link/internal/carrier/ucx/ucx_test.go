//go:build linux && cgo && !ucxrx_noucx

package ucx_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/carrier/ucx"
	"github.com/ucxrx/ucxrx/link/internal/setup"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

func TestMain(m *testing.M) {
	tp.Init(tp.Roles{"client": func() error { return tp.Serve(new(remote)) }})
	goleak.VerifyTestMain(m)
}

func newLocal(transport string) (*setup.Local, error) {
	return setup.Open(setup.Config{UCX: tp.Config(transport), MaxSize: 1, MaxBytes: 1 << 20, Group: new(wait.Group)})
}

// remote is a client in a child. Its methods have the shape that net/rpc wants.
type remote struct {
	local *setup.Local
	conn  *ucx.Conn // the latest
}

func (r *remote) Open(transport string, _ *bool) (err error) {
	r.local, err = newLocal(transport)
	return err
}

func (r *remote) Dial(addr string, _ *bool) error {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	agreed, err := r.local.Dial(context.Background(), socket)
	r.conn, _ = agreed.Carrier.(*ucx.Conn)
	return err
}

func (r *remote) Violate(how string, _ *bool) error {
	return ucx.SendRaw(context.Background(), r.conn, ucx.Violations[how])
}

func (r *remote) SendUntagged(bool, *bool) error {
	return ucx.SendUntagged(context.Background(), r.conn)
}

func (r *remote) Post(value uint32, _ *bool) error {
	r.conn.Mutex().Lock()
	defer r.conn.Mutex().Unlock()
	r.conn.Post(wire.Cancel.With(value), nil)
	return nil
}

// server is the other side, in this process.
type server struct {
	*testing.T
	local    *setup.Local
	listener net.Listener
	client   *tp.Process
}

func newServer(t *testing.T, transport string) *server {
	s := &server{T: t, client: tp.Spawn(t, "client")}
	var err error
	s.local, err = newLocal(transport)
	require.NoError(t, err)
	s.listener, err = net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(s.listener.Close(), s.local.Close())) })
	tp.Call[bool](s.client, "Open", transport)
	return s
}

type accepted struct {
	*ucx.Conn
	frames chan wire.Header
	failed chan error
	close  func()
}

func (s *server) accept() accepted {
	dialed := tp.Go(s.client, "Dial", s.listener.Addr().String(), new(bool))
	socket, err := s.listener.Accept()
	require.NoError(s, err)
	agreed, err := s.local.Accept(tp.Context(s), socket, socket, func(string) error { return nil })
	require.NoError(s, err)
	a := accepted{Conn: agreed.Carrier.(*ucx.Conn), frames: make(chan wire.Header, 1), failed: make(chan error, 1)}
	stop := sync.OnceFunc(a.Stop)
	a.close = sync.OnceFunc(func() {
		a.Mutex().Lock()
		stop()
		a.Mutex().Unlock()
		a.Close(nil)
	})
	s.Cleanup(a.close)
	a.Mutex().Lock()
	a.Start(carrier.Sink{
		Pack: func(b *carrier.Block) error {
			h, _ := wire.Peek(b.Mem)
			a.frames <- h
			return nil
		},
		Fail: func(err error) {
			stop()
			a.failed <- err
		},
	})
	a.Mutex().Unlock()
	agreed.Confirm()
	require.NoError(s, tp.Await(s, dialed))
	return a
}

// works is for the latest connection.
func (s *server) works(a accepted) {
	tp.Call[bool](s.client, "Post", uint32(7))
	require.Equal(s, wire.Cancel.With(7), tp.Await(s, a.frames))
}

func TestViolatorIsDroppedAlone(t *testing.T) {
	t.Parallel()
	s := newServer(t, tp.Transports()[0])
	honest := s.accept()
	for how := range ucx.Violations {
		rogue := s.accept()
		sent := tp.Go(s.client, "Violate", how, new(bool))
		require.ErrorIs(t, tp.Await(t, rogue.failed), wire.ErrProtocol, how)
		require.NoError(t, tp.Await(t, sent))
	}
	require.Empty(t, honest.failed)
	s.works(s.accept())
}

func TestReceiveThatFailsWithoutATagFailsItsLane(t *testing.T) {
	t.Parallel()
	s := newServer(t, tp.Transports()[0])
	first, second := s.accept(), s.accept()
	overRDMA := tp.Transports()[0] == "rc"
	require.Equal(t, overRDMA, ucx.SameLane(first.Conn, second.Conn))
	tp.Call[bool](s.client, "SendUntagged", true)
	require.ErrorContains(t, tp.Await(t, second.failed), "truncated")
	if overRDMA {
		require.ErrorContains(t, tp.Await(t, first.failed), "truncated")
	}
	require.Empty(t, first.failed)
	next := s.accept()
	require.False(t, ucx.SameLane(first.Conn, next.Conn))
	s.works(next)
}

func TestWornLaneGetsNoNewConnections(t *testing.T) {
	t.Parallel()
	if !tp.OnRDMA() {
		t.Skip("only RDMA shares lanes; scripts/test-rdma runs this")
	}
	s := newServer(t, "rc")
	first := s.accept()
	ucx.WearOut(first.Conn, 2)
	for _, same := range []bool{true, true, false} {
		next := s.accept()
		require.Equal(t, same, ucx.SameLane(first.Conn, next.Conn))
		next.close()
	}
}
