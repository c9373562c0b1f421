package link_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/ucp"
)

// echoStream sends each message back, and answers the call at one that says "end".
func echoStream(ctx context.Context, call link.Message) error {
	for s := call.Stream(); ; {
		m, err := s.Recv(ctx)
		if err != nil {
			return err
		}
		end := string(m.Bytes()) == "end"
		if !end {
			err = s.Send(ctx, m.Bytes())
		}
		m.Release()
		switch {
		case err != nil:
			return err
		case end:
			return call.Reply(ctx, call.Bytes())
		}
	}
}

func (r *remote) EchoStreams(bool, *bool) error {
	return r.node.Load().Handle(context.Background(), 100, echoStream)
}

// stream runs j through an echoStream, sending and receiving side by side.
func (j Job) stream(ctx context.Context, p *link.Peer, halted *atomic.Bool) error {
	s, err := p.Open(ctx, theTag, []byte("open"))
	if err != nil {
		return err
	}
	defer s.Close()
	var n int
	sent := later(func() (err error) {
		for ; n != j.N && (halted == nil || !halted.Load()) && err == nil; n++ {
			err = s.Send(ctx, filled(ucp.Tag(n), j.Sizes[n%len(j.Sizes)]))
		}
		return errors.Join(err, s.Send(ctx, []byte("en"), []byte("d")))
	})
	for i := 0; ; i++ {
		m, err := s.Recv(ctx)
		if err != nil {
			return err
		}
		intact := m.Tag() == theTag && len(m.Bytes()) == j.Sizes[i%len(j.Sizes)] && tp.Intact(ucp.Tag(i), m.Bytes())
		if m.IsReply() {
			err = <-sent
			intact = m.Tag() == theTag && string(m.Bytes()) == "open" && i == n
		}
		m.Release()
		if !intact {
			return fmt.Errorf("message %d is wrong", i)
		}
		if m.IsReply() {
			return err
		}
	}
}

func (r *remote) Stream(j Job, _ *bool) error {
	return j.stream(context.Background(), r.peer.Load(), &r.halted)
}

func TestStreamsKeepTheirOrderBeyondTheBudget(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c := startChild(r, Setup{Name: "client", Transport: r.transport, MaxSize: mib, MaxBytes: mib})
		r.succeeds(c.dial(r.addr))
		c.start("EchoStreams")
		p := r.peer("client")
		var results []<-chan error
		for i := range 24 {
			job := []Job{{N: tp.Rounds(600), Sizes: edgeSizes}, {N: tp.Rounds(40_000), Sizes: []int{8, 0, 900}}, {Sizes: []int{0}}}[i%3]
			results = append(results, later(func() error { return job.stream(tp.Context(r), p, nil) }))
		}
		for _, result := range results {
			r.succeeds(result)
		}
		require.Zero(r, r.node.Stats().QueuedBytes)
		require.Zero(r, tp.Call[link.Stats](c.Process, "Stats", true).QueuedBytes)
		require.Zero(r, p.Stats().OpenCalls)
	})
}

// OpenAndSend opens a stream, sends without waiting for the callee, and gives what ends it.
func (r *remote) OpenAndSend(j Tagged, _ *bool) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.cancel.Store(&cancel)
	s, err := r.peer.Load().Open(ctx, j.Tag)
	if err != nil {
		return err
	}
	defer s.Close()
	for i := 0; i < j.N && err == nil; i++ {
		err = s.Send(ctx, filled(ucp.Tag(i), j.Size))
	}
	reply, last := s.Recv(ctx)
	reply.Release()
	return fmt.Errorf("send: %v; recv: %v", err, last) //nolint:errorlint // only its text travels
}

func TestStreamEndsWithItsCall(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		const full = (link.StreamWindow + kib + 15) / (kib + 16)
		ctx, flood := tp.Context(r), Tagged{Tag: theTag, N: 2 * full, Size: kib}
		open := func() <-chan error {
			before := p.Stats().MessagesReceived
			ended := tp.Go(c.Process, "OpenAndSend", flood, new(bool))
			tp.Eventually(r, tp.Patience, "the window fills before the call is taken", func() bool {
				return p.Stats().MessagesReceived == before+1+full
			})
			return ended
		}

		ended, m := open(), r.recv()
		r.expect(Tagged{Tag: theTag, N: 3, Size: kib}, m.Stream().Recv)
		require.NoError(r, m.Fail(ctx, errors.New("enough")))
		require.EqualError(r, tp.Await(r, ended), `send: link: the stream's call has ended; recv: link: remote error 0: "enough"`)
		require.ErrorIs(r, second(m.Stream().Recv(ctx)), link.ErrStreamEnded)
		require.ErrorIs(r, m.Stream().Send(ctx, nil), link.ErrStreamEnded)
		require.Equal(r, link.Drops{Abandoned: full - 3}, p.Stats().Drops)

		ended, m = open(), r.recv()
		s := m.Stream()
		blocked := later(func() (err error) {
			for err == nil {
				err = s.Send(ctx, make([]byte, 100*kib))
			}
			return err
		})
		r.succeeds(c.start("Cancel"))
		require.ErrorContains(r, tp.Await(r, ended), "send: context canceled")
		require.ErrorIs(r, tp.Await(r, blocked), link.ErrStreamEnded)
		require.Zero(r, s.Len())

		called := c.call(Timed{})
		require.Nil(r, r.recv().Stream())
		r.succeeds(c.start("Cancel"))
		require.Error(r, tp.Await(r, called))

		ended = open()
		r.succeeds(r.shutdown())
		require.Regexp(r, "^send: .*not processed; recv: .*not processed$", tp.Await(r, ended))
		require.Zero(r, r.node.Stats().QueuedBytes)
	})
}

// unreceivedStreams fill an inbox, if their calls are empty.
const unreceivedStreams = flow.InboxWindow / (flow.Overhead + flow.StreamCost)

func TestOpenWaitsWhileTheInboxIsFullOfStreams(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c := startChild(r, Setup{Name: "client", Transport: r.transport})
		r.succeeds(c.dial(r.addr))
		p := r.peer("client")
		open := func(ctx context.Context) error { return second(p.Open(ctx, theTag)) }
		for range unreceivedStreams {
			require.NoError(r, open(tp.Context(r)))
		}
		require.ErrorIs(r, open(tp.Impatient(r)), context.DeadlineExceeded)
		c.start("Echo")
		for range 3 * unreceivedStreams {
			require.NoError(r, open(tp.Context(r)))
		}
	})
}

func TestStreamGivesWhatHasArrivedBeforeItsPeersEnd(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		for want, end := range map[error]func(child){ucp.ErrPeerGone: child.Reap, io.EOF: func(c child) { c.start("Close") }} {
			c, p := r.client("client")
			c.start("EchoStreams")
			s, err := p.Open(tp.Context(r), theTag)
			require.NoError(r, err)
			require.NoError(r, s.Send(tp.Context(r), filled(0, kib)))
			tp.Eventually(r, tp.Patience, "the echo has come", func() bool { return s.Len() == 1 })
			end(c)
			tp.Await(r, p.Done())
			r.expect(Tagged{Tag: theTag, N: 1, Size: kib}, s.Recv)
			for range 2 {
				require.ErrorIs(r, second(s.Recv(tp.Context(r))), want)
				require.ErrorIs(r, s.Send(tp.Context(r), nil), want)
				s.Close()
			}
		}
	})
}

// A client that is stopped in the middle of a write wedges its worker at the server, for a while.
func TestPausedClientsStreamsGoOn(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	r := defaultRig(t, tp.Route{Transport: tp.Transports()[0]})
	r.handle(100, echoStream)
	for range tp.Scaled(1, 5) {
		var clients []child
		var results []<-chan error
		for i := range tp.Scaled(2, 8) {
			c, p := r.client(fmt.Sprint(i))
			for range 8 {
				results = append(results, tp.Go(c.Process, "Stream", Job{N: -1, Sizes: []int{8000}}, new(bool)))
			}
			tp.Eventually(r, tp.Patience, "its streams are busy", func() bool { return p.Stats().BytesSent > 8*mib })
			c.Signal(syscall.SIGSTOP)
			clients = append(clients, c)
		}
		time.Sleep(3 * time.Second)
		for _, c := range clients {
			c.Signal(syscall.SIGCONT)
			r.succeeds(c.start("Halt"))
		}
		for _, result := range results {
			r.succeeds(result)
		}
		for _, c := range clients {
			r.succeeds(c.start("Close"))
		}
	}
}
