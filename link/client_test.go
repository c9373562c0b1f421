package link_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// Record answers calls, each after adding its tag to a file, which outlasts a SIGKILL.
func (r *remote) Record(path string, _ *bool) error {
	ledger, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer ledger.Close()
	return r.node.Load().Handle(context.Background(), 3, func(ctx context.Context, m link.Message) error {
		if err := binary.Write(ledger, binary.LittleEndian, m.Tag()); err != nil {
			return err
		}
		time.Sleep(rand.N(time.Millisecond)) // so that some calls are running, and some queued
		return m.Reply(ctx, m.Bytes())
	})
}

// outcome is what became of one call.
type outcome struct {
	err  error
	runs int
}

// load is eight clients, which call until they are stopped. Each call has a tag of its own.
type load struct {
	answered [8]atomic.Int64
	stopped  atomic.Bool
	callers  sync.WaitGroup
	mu       sync.Mutex
	outcomes []outcome // by tag
}

func (l *load) start(t testing.TB, transport string, addrs []string) {
	for i := range l.answered {
		client := newNode(t, transport, link.Config{}).Client(addrs[i%2], addrs[1-i%2])
		for _, size := range []int{8, []int{100, 5 * kib, 100 * kib}[i%3]} {
			l.callers.Add(1)
			go func() {
				defer l.callers.Done()
				for data := make([]byte, size); !l.stopped.Load(); {
					if l.call(client, data) == nil {
						l.answered[i].Add(1)
					}
				}
			}()
		}
	}
	t.Cleanup(l.stop)
}

func (l *load) call(client *link.Client, data []byte) error {
	l.mu.Lock()
	tag := len(l.outcomes)
	l.outcomes = append(l.outcomes, outcome{})
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), tp.Patience)
	defer cancel()
	reply, err := client.Call(ctx, uint32(tag), tp.Fill(ucp.Tag(tag), data))
	defer reply.Release()
	if err == nil && !slices.Equal(reply.Bytes(), data) {
		err = errors.New("the reply is wrong")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outcomes[tag].err = err
	return err
}

func (l *load) awaitProgress(t testing.TB) {
	for i := range l.answered {
		before := l.answered[i].Load()
		tp.Eventually(t, tp.Patience, "each client is served", func() bool { return l.answered[i].Load() > before+2 })
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.callers.Wait()
}

// restartUnderLoad has two servers take turns to be ended and replaced.
func restartUnderLoad(t *testing.T, transport string, end func(server child, handled <-chan error)) []outcome {
	addrs := []string{tp.ClosedAddress(t), tp.ClosedAddress(t)}
	ledger := filepath.Join(t.TempDir(), "ledger")
	var servers [2]child
	var handled [2]<-chan error
	start := func(i int) {
		servers[i] = startChild(t, Setup{Transport: transport})
		handled[i] = tp.Go(servers[i].Process, "Record", ledger, new(bool))
		tp.Call[string](servers[i].Process, "Listen", addrs[i])
	}
	start(0)
	start(1)
	l := new(load)
	l.start(t, transport, addrs)
	for turn := range tp.Scaled(3, 50) {
		l.awaitProgress(t)
		end(servers[turn%2], handled[turn%2])
		servers[turn%2].Reap()
		start(turn % 2)
	}
	l.awaitProgress(t)
	l.stop()
	runs, err := os.ReadFile(ledger)
	require.NoError(t, err)
	for tag := range slices.Chunk(runs, 4) {
		l.outcomes[binary.LittleEndian.Uint32(tag)].runs++
	}
	return l.outcomes
}

func TestRestartsGoUnnoticed(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	testlink.Each(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		outcomes := restartUnderLoad(t, transport, func(server child, handled <-chan error) {
			require.NoError(t, tp.Await(t, server.start("Shutdown")))
			require.NoError(t, tp.Await(t, handled))
		})
		for tag, got := range outcomes {
			require.NoError(t, got.err, "call %d", tag)
			require.Equal(t, 1, got.runs, "call %d", tag)
		}
		t.Logf("%d calls", len(outcomes))
	})
}

func TestKilledServersRunNoCallTwice(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	testlink.Each(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		outcomes := restartUnderLoad(t, transport, func(server child, _ <-chan error) { server.Signal(syscall.SIGKILL) })
		var failed [2]int // by their runs
		for tag, got := range outcomes {
			if got.err == nil {
				require.Equal(t, 1, got.runs, "call %d", tag)
				continue
			}
			require.LessOrEqual(t, got.runs, 1, "call %d", tag)
			require.ErrorIs(t, got.err, ucp.ErrPeerGone)
			require.NotErrorIs(t, got.err, link.ErrNotProcessed)
			failed[got.runs]++
		}
		require.NotZero(t, failed, "no call was under way")
		t.Logf("%d calls; %d failed before they ran, and %d after", len(outcomes), failed[0], failed[1])
	})
}

func TestClientFindsAServerAmongBadAddresses(t *testing.T) {
	t.Parallel()
	transport := testlink.Transports()[0]
	_, good := handlingServer(t, transport)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	refusing := newRig(t, transport, link.Config{Accept: func(net.Conn, string) error { return errors.New("not you") }}).addr
	absent := filepath.Join(t.TempDir(), "absent")
	node := newNode(t, transport, link.Config{})

	client := node.Client("no port", absent, refusing, silent.Addr().String(), " "+good+"\n")
	require.Equal(t, "found", replyTo(t, client, theTag, "found"))
	require.Equal(t, "its own", remoteError(t, second(callText(tp.Context(t), client, returnError, "its own"))).Text)
	require.NoError(t, client.Close())
	require.NoError(t, client.Close())
	require.Empty(t, node.Peers())

	for want, hopeless := range map[string]*link.Client{
		"no address": node.Client(), "host:port": node.Client("no port"), "not you": node.Client(refusing, "no port"),
		"client is closed": client, "from Node.Client": new(link.Client), "link.New": new(link.Node).Client(good),
	} {
		_, err := callText(tp.Context(t), hopeless, theTag, "")
		require.ErrorContains(t, err, want)
		require.ErrorIs(t, err, link.ErrNotProcessed)
	}
}

func TestClientBacksOffUntilItsCallOrItEnds(t *testing.T) {
	t.Parallel()
	dials := make(chan time.Time, 1000)
	node := newNode(t, testlink.Transports()[0], link.Config{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		dials <- time.Now()
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	client := node.Client(filepath.Join(t.TempDir(), "absent"))
	ctx, expire := tp.Expiring(t)
	var expired []<-chan error
	for range 10 {
		expired = append(expired, later(func() error { return second(client.Call(ctx, 0, nil)) }))
	}
	last := tp.Await(t, dials)
	for least := 5 * time.Millisecond; least < 100*time.Millisecond; least *= 2 {
		next := tp.Await(t, dials)
		require.GreaterOrEqual(t, next.Sub(last), least, "ten calls dial as one")
		last = next
	}
	expire()
	for _, result := range expired {
		err := tp.Await(t, result)
		for _, want := range []error{context.DeadlineExceeded, link.ErrNotProcessed, syscall.ENOENT} {
			require.ErrorIs(t, err, want)
		}
	}

	waiting := tp.Blocked(t, func(ctx context.Context) error { return second(client.Call(ctx, 0, nil)) })
	require.NoError(t, client.Close())
	require.ErrorIs(t, tp.Await(t, waiting), ucp.ErrClosed)
	other := node.Client(fmt.Sprint(t.TempDir(), "/absent"))
	waiting = tp.Blocked(t, func(ctx context.Context) error { return second(other.Call(ctx, 0, nil)) })
	require.NoError(t, node.Close())
	require.ErrorIs(t, tp.Await(t, waiting), ucp.ErrClosed)
}

func TestClientLendsItsPeerUntilThatTakesNoMoreCalls(t *testing.T) {
	t.Parallel()
	transport, ctx := testlink.Transports()[0], tp.Context(t)
	first := newRig(t, transport, link.Config{})
	addr := first.serve(net.Listen("unix", filepath.Join(t.TempDir(), "s")))
	client := newNode(t, transport, link.Config{}).Client(addr)
	p, err := client.TryPeer(ctx)
	require.NoError(t, err)
	require.Equal(t, addr, p.RemoteAddr().String())
	same, err := client.Peer(ctx)
	require.NoError(t, err)
	require.Same(t, p, same)

	called := later(func() error {
		reply, err := p.Call(ctx, theTag, nil)
		reply.Release()
		return err
	})
	call := first.recv()
	require.Equal(t, addr, call.From().LocalAddr().String())
	shutDown := later(func() error { return first.node.Shutdown(ctx) })
	tp.Eventually(t, tp.Patience, "the client gives the peer up", func() bool { return second(client.TryPeer(ctx)) != nil })
	require.NoError(t, p.Send(ctx, theTag, nil), "the exchange goes on")
	require.Same(t, call.From(), first.recv().From())
	require.NoError(t, call.Reply(ctx, nil))
	first.succeeds(called)
	first.succeeds(shutDown)
}

func TestTryPeerFailsOnceEachAddressHas(t *testing.T) {
	t.Parallel()
	transport, ctx, dir := testlink.Transports()[0], tp.Context(t), t.TempDir()
	late, asked := filepath.Join(dir, "late"), make(chan struct{})
	var mayAsk sync.Once
	node := newNode(t, transport, link.Config{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == late {
			mayAsk.Do(func() { <-asked })
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	client := node.Client(filepath.Join(dir, "absent"), late)
	waiting := tp.Blocked(t, func(ctx context.Context) error { return second(client.Peer(ctx)) })
	require.ErrorIs(t, second(client.TryPeer(tp.Within(t, 50*time.Millisecond))), context.DeadlineExceeded, "one address is still open")
	close(asked)
	for range 2 {
		err := second(client.TryPeer(ctx))
		require.ErrorIs(t, err, syscall.ENOENT)
		require.ErrorContains(t, err, late)
	}

	newRig(t, transport, link.Config{}).serve(net.Listen("unix", late))
	require.NoError(t, tp.Await(t, waiting))
	require.NoError(t, second(client.TryPeer(ctx)))
	require.NoError(t, client.Close())
	require.ErrorIs(t, second(client.TryPeer(ctx)), ucp.ErrClosed)
	require.ErrorContains(t, second(node.Client("no port").TryPeer(ctx)), "host:port")
}
