package ucp_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// pending starts one of each kind of wait that a peer which takes nothing leaves hanging.
func (r *rig) pending(ep *ucp.Endpoint) []<-chan error {
	request, err := ep.StartSend(1, r.buffer(8*mib), 0, 8*mib)
	require.NoError(r, err)
	return []<-chan error{
		tp.Blocked(r, request.Wait),
		tp.Blocked(r, func(ctx context.Context) error { return ep.Send(ctx, 2, make([]byte, 8*mib)) }),
		tp.Blocked(r, ep.Flush),
	}
}

func (r *rig) wired(ep *ucp.Endpoint) {
	r.send(ep, tp.Msg{})
	require.NoError(r, ep.Flush(tp.Context(r)))
}

func TestGoneReceiverIsNoticed(t *testing.T) {
	t.Parallel()
	ends := map[string]func(*rig, *tp.Peer){
		"zombie": func(_ *rig, p *tp.Peer) { p.Freeze(); p.Signal(syscall.SIGKILL) },
		"closed": func(r *rig, p *tp.Peer) { require.NoError(r, p.Close()) },
	}
	for name, end := range ends {
		for _, busy := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/busy=%v", name, busy), func(t *testing.T) {
				t.Parallel()
				everywhere(t, func(r *rig) {
					other, toOther := r.receiver(ucp.EndpointConfig{})
					peer, ep := r.receiver(ucp.EndpointConfig{})
					r.wired(ep)
					var waits []<-chan error
					if busy {
						waits = r.pending(ep)
					}
					require.NoError(r, ep.Err())
					end(r, peer)
					start := time.Now()
					tp.Await(r, ep.Done())
					for _, wait := range waits {
						require.ErrorIs(r, tp.Await(r, wait), ucp.ErrPeerGone)
					}
					require.Less(r, time.Since(start), tp.Promised(2*time.Second))
					require.ErrorIs(r, ep.Err(), ucp.ErrPeerGone)
					require.ErrorIs(r, ep.Send(tp.Context(r), 0, nil), ucp.ErrPeerGone)
					require.NoError(r, ep.Close())

					other.StartPool(rxpool.Config{})
					r.send(toOther, tp.Msg{Tag: 5, Size: mib})
					require.Equal(r, []tp.Msg{{Tag: 5, Size: mib}}, other.Receive(1))
				})
			})
		}
	}
}

func TestPeerThatGoesDuringWireUp(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Assertions)
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		random := rand.New(rand.NewPCG(3, 3))
		r.pool()
		for round := range tp.Rounds(120) {
			peer := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)})
			switch round % 4 {
			case 0:
				peer.Signal(syscall.SIGSTOP) // it never answers
			case 1:
				peer.Reap()
			case 2: // both ends connect at once
				tp.Go(peer.Process, "Connect", tp.Target{Address: r.worker.Address()}, new(bool))
			}
			ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{ConnectTimeout: tp.Slowed(time.Second)})
			if err != nil {
				require.True(r, errors.Is(err, ucp.ErrPeerGone) || errors.Is(err, ucp.ErrUnreachable), err)
				continue
			}
			sent := later(func() error { return ep.Send(tp.Context(r), 1, make([]byte, mib)) })
			time.Sleep(time.Duration(random.IntN(1500)) * time.Microsecond)
			peer.Reap()
			if err := tp.Await(r, sent); !ucxfix.Enabled() && errors.Is(err, ucp.ErrWedged) {
				r = newRig(r.T, r.transport)
			} else {
				require.ErrorIs(r, err, ucp.ErrPeerGone)
			}
		}
	})
}

// A native address has no lifeline, so it is UCX that finds the FIFO gone.
func TestConnectToAGoneFIFOFails(t *testing.T) {
	t.Parallel()
	r := (&rig{T: t, transport: "sysv"}).with(withNativePeers)
	peer := tp.Start(t, r.setup)
	require.NoError(t, peer.Close())
	for range 10 {
		_, err := r.worker.Connect(ucp.FromNative(peer.Address.Native()), ucp.EndpointConfig{})
		require.ErrorContains(t, err, "failed to connect to remote FIFO")
	}
}

func TestSilentPeerFailsAtConnectTimeout(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)})
		peer.Signal(syscall.SIGSTOP)
		ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{ConnectTimeout: 100 * time.Millisecond})
		require.NoError(r, err)
		err = ep.Send(tp.Context(r), 1, nil)
		require.ErrorIs(r, err, ucp.ErrPeerGone)
		require.ErrorContains(r, err, "no answer in 100ms")
		peer.Signal(syscall.SIGCONT) // its late answer does no harm
		require.NoError(r, peer.Close())
	})
}

func TestCloseIsBoundedWithAStoppedPeer(t *testing.T) {
	t.Parallel()
	closers := map[string]func(*rig, *ucp.Endpoint) error{
		"endpoint": func(_ *rig, ep *ucp.Endpoint) error { return ep.Close() },
		"worker":   func(r *rig, _ *ucp.Endpoint) error { return r.worker.Close() },
		"context":  func(r *rig, _ *ucp.Endpoint) error { return r.context.Close() },
	}
	const linger = 200 * time.Millisecond
	for name, closeIt := range closers {
		for _, none := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/none=%v", name, none), func(t *testing.T) {
				t.Parallel()
				everywhere(t, func(r *rig) {
					peer, ep := r.receiver(ucp.EndpointConfig{Linger: linger, NoFailureDetection: none})
					r.wired(ep)
					peer.Freeze()
					waits := r.pending(ep)
					b := r.buffer(kib)
					for range 10_000 { // more than the transport holds
						_, err := ep.StartSend(3, b, 0, kib)
						require.NoError(r, err)
					}
					start := time.Now()
					err := closeIt(r, ep)
					require.Less(r, time.Since(start), linger+tp.Promised(tp.Slack))
					require.ErrorIs(r, err, context.DeadlineExceeded)
					require.ErrorContains(r, err, "Linger")
					for _, wait := range waits {
						require.ErrorIs(r, tp.Await(r, wait), ucp.ErrClosed)
					}
					require.ErrorIs(r, ep.Err(), ucp.ErrClosed)
					require.NoError(r, closeIt(r, ep))
					require.NoError(r, r.context.Close())
					require.NoError(r, b.Close(), "nothing uses the buffer any more")
				})
			})
		}
	}
}

func TestWhatWasSentBeforeCloseArrives(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		pool := r.pool()
		for round := range tp.Rounds(40) {
			peer := tp.Sender(r, r.transport, r.worker)
			msgs := tp.Series(0, 1+round%30, 8, 300*kib, 5000)
			require.NoError(r, tp.Await(r, peer.Go(tp.Job{Msgs: msgs, Pipelined: true})))
			require.NoError(r, peer.Close())
			peer.Reap()
			for range msgs {
				m, err := pool.Recv(tp.Context(r))
				require.NoError(r, err)
				require.True(r, tp.Intact(m.Tag(), m.Bytes()))
				m.Release()
			}
		}
	})
}

func TestOtherErrorModeIsNamed(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		r.wired(ep)
		err := tp.Await(r, tp.Go(peer.Process, "Connect",
			tp.Target{Address: r.worker.Address(), Endpoint: ucp.EndpointConfig{NoFailureDetection: true}}, new(bool)))
		require.ErrorContains(r, err, "error mode")

		// The other way round, UCX finds out only when the second end's request arrives.
		peer = tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)})
		peer.Signal(syscall.SIGSTOP)
		ep, err = r.worker.Connect(peer.Address, ucp.EndpointConfig{NoFailureDetection: true})
		require.NoError(r, err)
		connected := tp.Go(peer.Process, "Connect", tp.Target{Address: r.worker.Address()}, new(bool))
		peer.Signal(syscall.SIGCONT)
		if err = tp.Await(r, connected); err == nil {
			tp.Await(r, ep.Done())
			err = ep.Err()
		}
		require.ErrorContains(r, err, "error mode")
	})
}

// The accepting end is the one at risk: its reply is waiting for a connection
// that then fails.
func TestConnectorThatGoesDuringWireUp(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Assertions)
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		peer := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)})
		peer.StartPool(rxpool.Config{})
		random := rand.New(rand.NewPCG(4, 4))
		for range tp.Rounds(400) {
			w, err := r.context.NewWorker(ucp.WorkerConfig{})
			require.NoError(r, err)
			_, err = w.Connect(peer.Address, ucp.EndpointConfig{})
			require.NoError(r, err)
			for range random.IntN(1 << random.IntN(10)) {
				_, _, err = w.Probe(ucp.Filter{})
				require.NoError(r, err)
			}
			require.NoError(r, w.Close())
		}
		ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{})
		require.NoError(r, err)
		r.send(ep, tp.Msg{Tag: 1, Size: mib})
		require.Len(r, peer.Receive(1), 1)
	})
}

// The connector reads the acceptance, and its wire-up request then meets the reset.
func TestPeerThatAcceptsAndResets(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.WireUp)
	if tp.RanApart(t) {
		return
	}
	peer := newRig(t, "tcp")
	for fd := range 256 { // its listener is among them, and passes this on to what it accepts
		_ = syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1})
	}
	r := newRig(t, "tcp")
	resumePeer := ucp.Occupy(peer.worker)
	ep, err := r.worker.Connect(peer.worker.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	time.Sleep(100 * time.Millisecond) // it has asked by now, on a quiet machine
	resume := ucp.Occupy(r.worker)
	resumePeer()
	time.Sleep(100 * time.Millisecond) // and been answered
	require.NoError(t, peer.worker.Close())
	resume()
	tp.Await(t, ep.Done())
	require.ErrorIs(t, ep.Err(), ucp.ErrPeerGone)
}

// A new worker's first keepalive comes in the progress that finds the connector gone.
func TestConnectorGoneBeforeANewWorkerAnswers(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Keepalive)
	r := newRig(t, "sm")
	for range tp.Rounds(100) {
		peer := tp.Start(t, tp.Setup{UCX: tp.Config("sm")})
		peer.Signal(syscall.SIGSTOP)
		gone, err := r.context.NewWorker(ucp.WorkerConfig{})
		require.NoError(t, err)
		require.NoError(t, second(gone.Connect(peer.Address, ucp.EndpointConfig{})))
		_, _, err = gone.Probe(ucp.Filter{}) // progress, which sends the request
		require.NoError(t, errors.Join(err, gone.Close()))
		peer.Signal(syscall.SIGCONT)

		peer.StartPool(rxpool.Config{})
		ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{Linger: tp.Patience})
		require.NoError(t, err)
		r.send(ep, tp.Msg{Tag: 1})
		require.Equal(t, []tp.Msg{{Tag: 1}}, peer.Receive(1))
		require.NoError(t, ep.Close())
		peer.Freeze()
		peer.Reap()
	}
}

// The reply to the connector is still queued when the worker goes, because the
// connector does not accept the TCP connection that would carry it.
func TestWorkerClosesWhileAnsweringAConnector(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Assertions)
	if tp.RanApart(t) {
		return
	}
	r := newRig(t, "tcp")
	peer, random := tp.Start(t, tp.Setup{UCX: tp.Config("tcp")}), rand.New(rand.NewPCG(9, 9))
	for range tp.Rounds(400) {
		w, err := r.context.NewWorker(ucp.WorkerConfig{})
		require.NoError(t, err)
		peer.Connect(tp.Target{Address: w.Address()})
		time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
		peer.Signal(syscall.SIGSTOP)
		require.NoError(t, w.Close())
		peer.Signal(syscall.SIGCONT)
	}
	require.ErrorContains(t, tp.Await(t, peer.EndpointError()), "peer is gone")
}
