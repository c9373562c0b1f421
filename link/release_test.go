package link_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// releasedChild stands for a node that offers neither calls nor regions, once its additions to the notes go unheard.
func releasedChild(t testing.TB, transport string) child {
	return startChild(t, Setup{Name: "old", UCX: tp.Config(transport), MaxSize: mib})
}

// oldConn is a socket to an old peer.
type oldConn struct{ net.Conn }

func hideAdditions(note []byte) []byte {
	return []byte(strings.NewReplacer(`"calls":`, `"_alls":`, `"seen":`, `"_een":`, `"regions":`, `"_egions":`).Replace(string(note)))
}

func (c oldConn) Write(p []byte) (int, error) { return c.Conn.Write(hideAdditions(p)) }

func (c oldConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return copy(p, hideAdditions(p[:n])), err
}

type oldListener struct{ net.Listener }

func (l oldListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return oldConn{conn}, err
}

func dialOld(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return oldConn{conn}, err
}

// exchange has an old peer, which must have dialled, send and call, and be sent to and called.
func (r *rig) exchange(old child, p *link.Peer) {
	for _, job := range []Job{{N: 40, Sizes: edgeSizes}, {N: 40, Sizes: edgeSizes, Calls: true}, {N: 5000, Sizes: []int{8}}} {
		clear(r.next)
		sent := old.run(job)
		r.steps(job.N)
		r.succeeds(sent)
	}
	r.useOld(old, p)
}

// useOld sends what an old peer would choke on if it were not known to be old.
func (r *rig) useOld(old child, p *link.Peer) {
	require.ErrorIs(r, second(p.Call(tp.Impatient(r), 0, nil)), context.DeadlineExceeded)
	local := r.register(make([]byte, 8), 0)
	for _, move := range directions {
		require.ErrorIs(r, move(p, tp.Context(r), local, local.Key(), whole(8)), errors.ErrUnsupported)
	}
	old.start("Echo")
	reply, err := p.CallParts(tp.Context(r), 0, make([]byte, 32), make([]byte, mib/2))
	require.NoError(r, err)
	require.Len(r, reply.Bytes(), 32+mib/2)
	reply.Release()
	require.NoError(r, second(Job{N: 5000, Sizes: []int{8, 100}}.run(tp.Context(r), p, nil)))
	require.NoError(r, second(Job{N: 40, Sizes: edgeSizes}.run(tp.Context(r), p, nil)))
	echoes(r, p, edgeSizes...) // with a deadline
}

func TestReleasedClientWorksWithANewServer(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		addr := r.serve(oldListener{l}, err)
		connect := func() (child, *link.Peer) {
			old := releasedChild(r, r.transport)
			r.succeeds(old.dial(addr))
			return old, r.accept()
		}
		old, p := connect()
		r.exchange(old, p)
		r.succeeds(old.start("Close"))
		tp.Await(r, p.Done())
		require.Equal(r, io.EOF, p.Err())

		old, p = connect()
		oneCall := Job{N: 1, Sizes: []int{8}, Calls: true}
		taken := old.run(oneCall)
		m, err := r.node.Recv(tp.Context(r))
		require.NoError(r, err)
		defer m.Release()
		require.ErrorIs(r, m.Fail(tp.Context(r), io.EOF), errors.ErrUnsupported)
		require.ErrorIs(r, m.Reply(tp.Context(r), make([]byte, mib+1)), link.ErrTooLarge)
		refused := old.run(oneCall)
		tp.Eventually(r, tp.Patience, "the second is queued", func() bool { return p.Stats().UnansweredCalls == 2 })
		down := tp.Blocked(r, r.node.Shutdown)
		require.NoError(r, m.Reply(tp.Context(r), m.Bytes()))
		r.succeeds(taken)
		r.succeeds(down)
		require.EqualError(r, tp.Await(r, refused), io.EOF.Error())
		require.EqualError(r, tp.Await(r, old.start("PeerError")), io.EOF.Error())
	})
}

func TestNewClientWorksWithAReleasedServer(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{Dial: dialOld}, func(r *rig) {
		var servers [2]child
		var addrs [2]string
		for i := range servers {
			servers[i] = releasedChild(r, r.transport)
			addrs[i] = tp.Call[string](servers[i].Process, "Listen", "127.0.0.1:0")
		}
		p := dial(r, r.node, addrs[0])
		r.useOld(servers[0], p)
		require.NoError(r, p.Close())

		servers[1].start("Echo")
		client := r.node.Client(addrs[:]...)
		for _, server := range servers {
			require.Equal(r, "hello", replyTo(r, client, 0, "hello"))
			p = r.peer("old")
			r.succeeds(server.start("Close"))
			tp.Await(r, p.Done())
			require.Equal(r, io.EOF, p.Err())
		}
	})
}
