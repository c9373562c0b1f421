package ucp_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() { roles["busy"] = func() error { return tp.Serve(new(busyServer)) } }

// busyServer receives only when it is told to, while something else keeps its worker going.
type busyServer struct {
	worker atomic.Pointer[ucp.Worker]
	pool   atomic.Pointer[rxpool.Pool]
}

// BusySetup is exported for net/rpc, as is BusyPlace.
type BusySetup struct {
	tp.Setup
	Accepts bool // or else it has a second pool, with room
}

type BusyPlace struct {
	Address  ucp.Address
	HostPort string
}

func (s *busyServer) Open(setup BusySetup, place *BusyPlace) error {
	const otherTags = 1 << 63
	c, err := ucp.NewContext(setup.UCX)
	if err != nil {
		return err
	}
	w, err := c.NewWorker(setup.Worker)
	if err != nil {
		return err
	}
	pool, err := rxpool.New(w, rxpool.Config{Filter: ucp.Filter{Mask: otherTags}, Ordered: true})
	if err != nil {
		return err
	}
	s.worker.Store(w)
	s.pool.Store(pool)
	place.Address = w.Address()
	if !setup.Accepts {
		return second(rxpool.New(w, rxpool.Config{Filter: ucp.Exact(otherTags)}))
	}
	l, err := w.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	place.HostPort = l.Addr().String()
	go func() {
		for second(l.Accept(context.Background(), ucp.EndpointConfig{})) == nil {
			continue
		}
	}()
	return nil
}

// Receive checks that exactly a job's messages come, in order.
func (s *busyServer) Receive(job tp.Job, _ *bool) error {
	for _, want := range job.Msgs {
		got, err := s.next(job.Active)
		if err != nil || got != want {
			return errors.Join(err, fmt.Errorf("got %v, and not %v", got, want))
		}
	}
	return nil
}

func (s *busyServer) next(active bool) (tp.Msg, error) {
	ctx := context.Background()
	if active {
		m, err := s.worker.Load().RecvActive(ctx)
		defer m.Release()
		data, dataErr := m.Data(ctx)
		got, wrong := tp.Describe(m, data)
		return got, errors.Join(err, dataErr, wrong)
	}
	m, err := s.pool.Load().Recv(ctx)
	defer m.Release()
	if err == nil && !tp.Intact(m.Tag(), m.Bytes()) {
		err = errors.New("wrong bytes")
	}
	return tp.Msg{Tag: m.Tag(), Size: len(m.Bytes())}, err
}

// sendKind is one of the methods that send. Its message is part, which the started ones leave in place.
type sendKind struct {
	name   string
	size   int
	active bool
	send   func(context.Context, *ucp.Endpoint, tp.Msg, ucp.Part) (ucp.Request, error)
}

var sendKinds = []sendKind{
	{"Send", kib, false, func(ctx context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ucp.Request{}, ep.Send(ctx, m.Tag, bytesOf(p))
	}},
	{"SendParts", 20 * kib, false, func(ctx context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ucp.Request{}, ep.SendParts(ctx, m.Tag, bytesOf(p)[:8], bytesOf(p)[8:])
	}},
	{"SendBatch", 64, false, func(ctx context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ucp.Request{}, second(ep.SendBatch(ctx, []ucp.Outgoing{{Tag: m.Tag, Data: bytesOf(p)}}))
	}},
	{"StartSend", kib, false, func(_ context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ep.StartSend(m.Tag, p.Buffer, p.Offset, p.Len)
	}},
	{"StartSendParts", 4 * kib, false, func(_ context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ep.StartSendParts(m.Tag, p)
	}},
	{"SendActive", 4 * kib, true, func(ctx context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ucp.Request{}, ep.SendActive(ctx, tp.Label(m, false), bytesOf(p))
	}},
	{"StartSendActive", 4 * kib, true, func(_ context.Context, ep *ucp.Endpoint, m tp.Msg, p ucp.Part) (ucp.Request, error) {
		return ep.StartSendActive(tp.Label(m, false), p.Buffer, p.Offset, p.Len)
	}},
}

// sendAll starts every message before it waits for any, and counts those that have left.
func (k sendKind) sendAll(r *rig, ep *ucp.Endpoint, msgs []tp.Msg, left *atomic.Int64) <-chan error {
	b, ctx := r.buffer(len(msgs)*k.size), tp.Context(r)
	return later(func() error {
		var pending []ucp.Request
		for i, m := range msgs {
			part := ucp.Part{Buffer: b, Offset: i * k.size, Len: k.size}
			tp.Fill(m.Tag, bytesOf(part))
			request, err := k.send(ctx, ep, m, part)
			if err != nil {
				return err
			}
			if request == (ucp.Request{}) {
				left.Add(1)
			} else {
				pending = append(pending, request)
			}
		}
		for _, request := range pending {
			if err := request.Wait(ctx); err != nil {
				return err
			}
			left.Add(1)
		}
		return nil
	})
}

func TestEveryKindOfSendWaitsForABusyWorker(t *testing.T) {
	backlog := tp.Scaled(mib, defaultBacklog)
	for name, c := range map[string]struct{ accepts, dials bool }{
		"second pool": {false, false}, "pending Accept": {true, false}, "through the listener": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			tp.NeedsFix(t, ucxfix.Backlog)
			if c.accepts && slices.Contains(tp.Transports(), "rc") {
				t.Skip("it listens on the loopback interface, which has no RDMA device")
			}
			onEachRoute(t, ucp.WorkerConfig{}, func(r *rig, route tp.Route) {
				server := tp.Spawn(r, "busy", route.Wrapper...)
				setup := tp.Setup{UCX: route.UCX, Worker: ucp.WorkerConfig{ActiveMessages: true, MaxBacklog: tp.Scaled(backlog, 0)}}
				place := tp.Call[BusyPlace](server, "Open", BusySetup{setup, c.accepts})
				ep := r.reach(place, c.dials)
				r.wired(ep) // over RDMA, that takes the server tens of megabytes
				tp.Call[bool](server, "Receive", tp.Job{Msgs: []tp.Msg{{}}})
				for _, kind := range sendKinds {
					// Each message counts as its size and 256 bytes at least.
					job := tp.Job{Msgs: tp.Series(0, (backlog+4*mib)/(kind.size+256), kind.size), Active: kind.active}
					check := tp.Growth(r, server.Pid(), backlog+aWindow+goHeap)
					var left atomic.Int64
					left.Store(1) // UCX may leave even the first message with the sender
					sent := kind.sendAll(r, ep, job.Msgs, &left)
					r.Log(kind.name)
					tp.HeldBack(r, len(job.Msgs), func() int { return int(left.Load()) })
					check()
					tp.Call[bool](server, "Receive", job)
					require.NoError(r, tp.Await(r, sent))
				}
			})
		})
	}
}

func (r *rig) reach(place BusyPlace, dial bool) *ucp.Endpoint {
	if !dial {
		return r.connect(&tp.Peer{Address: place.Address}, ucp.EndpointConfig{})
	}
	ep, err := r.worker.Dial(tp.Context(r), place.HostPort, ucp.EndpointConfig{})
	require.NoError(r, err)
	return ep
}

func TestRepliesToActiveMessagesWaitToo(t *testing.T) {
	onEachRoute(t, ucp.WorkerConfig{ActiveMessages: true, MaxBacklog: mib}, func(r *rig, route tp.Route) {
		server := route.Start(r, r.setup.Worker)
		server.EchoActive()
		ep, ctx, msgs := r.connect(server, ucp.EndpointConfig{}), tp.Context(r), tp.Series(0, 3000, 4*kib)
		var left atomic.Int64
		sent := later(func() (err error) {
			for i := 0; i < len(msgs) && err == nil; i++ {
				err = ep.SendActive(ctx, tp.Label(msgs[i], true), tp.Fill(msgs[i].Tag, make([]byte, msgs[i].Size)))
				left.Add(1)
			}
			return err
		})
		tp.HeldBack(r, len(msgs), func() int { return int(left.Load()) })
		for _, want := range msgs {
			m := r.recvActive()
			require.Equal(r, uint16(want.Tag), m.ID())
			m.Release()
		}
		require.NoError(r, tp.Await(r, sent))
	})
}

func TestActiveMessageThroughAListenerNeedsAnInbox(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	const want = "takes no active messages"
	r, l := defaultRig(t, false)
	place := tp.Call[BusyPlace](tp.Spawn(t, "busy"), "Open", BusySetup{Accepts: true})
	require.ErrorContains(t, r.reach(place, true).SendActive(tp.Context(t), ucp.Active{ID: 7}, nil), want)

	dialed := tp.Start(t, tp.Setup{}).Dial(tp.Target{HostPort: l.Addr().String()})
	ep, err := l.Accept(tp.Context(t), ucp.EndpointConfig{})
	require.NoError(t, err)
	require.ErrorContains(t, ep.SendActive(tp.Context(t), ucp.Active{ID: 7}, nil), want)
	require.NoError(t, tp.Await(t, dialed))
}
