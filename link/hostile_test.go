package link_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// rawPeer is a client on the socket that keeps no rules.
type rawPeer struct {
	net.Conn
	t     testing.TB
	plain net.Conn // beneath any TLS
}

func rawHello(name string) wire.Note {
	return wire.Note{Type: wire.NoteHello, Name: name, MaxSize: 64 * mib, Routes: map[wire.Route]string{wire.ViaSocket: ""}}
}

func (r *rig) greetRaw(hello wire.Note) *rawPeer {
	conn, err := net.Dial("tcp", r.addr)
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	require.NoError(r, conn.SetDeadline(time.Now().Add(tp.Patience)))
	raw := &rawPeer{Conn: conn, t: r, plain: conn}
	if r.transport == "tls" {
		cfg := testlink.TLS()
		cfg.ServerName = "localhost"
		raw.Conn = tls.Client(conn, cfg)
	}
	raw.say(hello)
	return raw
}

// rawClient also gives the server's view of it.
func (r *rig) rawClient(name string) (*rawPeer, *link.Peer) {
	raw := r.greetRaw(rawHello(name))
	raw.hear(wire.NoteWelcome)
	raw.hear(wire.NoteAccepted)
	return raw, r.peer(name)
}

func (raw *rawPeer) say(n wire.Note) { raw.send(n.Bytes()) }

func (raw *rawPeer) hear(want wire.NoteType) wire.Note {
	n, err := wire.ReadNote(raw, want)
	require.NoError(raw.t, err)
	return n
}

func (raw *rawPeer) send(parts ...[]byte) {
	require.NoError(raw.t, second(raw.Write(slices.Concat(parts...))))
}

// await skips the frames of other kinds.
func (raw *rawPeer) await(kind wire.Kind) (payload []byte) {
	for head := make([]byte, wire.WordSize); ; {
		require.NoError(raw.t, second(io.ReadFull(raw, head)))
		h, size := wire.Peek(head)
		payload = make([]byte, wire.Length(size)-wire.WordSize)
		require.NoError(raw.t, second(io.ReadFull(raw, payload)))
		if h.Kind() == kind {
			return payload[:size]
		}
	}
}

// repeat sends p after each pause, until the connection ends.
func (raw *rawPeer) repeat(pause time.Duration, p []byte) <-chan error {
	return later(func() (err error) {
		for ; err == nil; time.Sleep(pause) {
			_, err = raw.Write(p)
		}
		return nil
	})
}

func frame(k wire.Kind, value uint32, payload []byte) []byte {
	whole, room := wire.Grow(make([]byte, 0, wire.Length(len(payload))), k.With(value), len(payload))
	copy(room, payload)
	return whole
}

func numbers(k wire.Kind, value uint32, words ...uint64) []byte {
	return frame(k, value, new(wire.Words).Of(words...))
}

// header is that of a frame whose payload does not follow.
func header(k wire.Kind, value uint32, size int) []byte {
	head := make([]byte, wire.WordSize)
	wire.PutHeader(head, k.With(value), size)
	return head
}

func offer(size int) []byte {
	return numbers(wire.Offer, 1, uint64(wire.Message.With(0)), uint64(size))
}

func onSockets(t *testing.T, cfg link.Config, f func(*rig)) {
	for _, transport := range []string{"tcp", "tls", "conn"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f(newRig(t, transport, cfg))
		})
	}
}

func (r *rig) drops(p *link.Peer, kind error, cause string) {
	r.Helper()
	tp.Await(r, p.Done())
	require.ErrorIs(r, p.Err(), kind, p.Name())
	require.ErrorContains(r, p.Err(), cause, p.Name())
}

func TestBadFramesEndTheirSenderAtOnce(t *testing.T) {
	t.Parallel()
	onSockets(t, link.Config{}, func(r *rig) {
		for cause, bytes := range map[string][]byte{
			"kind 99 with 0 bytes":        header(99, 0, 0),
			"kind 3 with 65537 bytes":     header(wire.Message, 0, wire.MaxWhole+1),
			"kind 7 with 16777215 bytes":  header(wire.Reply, 0, 1<<24-1),
			"kind 30 with 8 bytes":        header(wire.Done, 0, 8),
			"kind 31 with 1025 bytes":     header(wire.Abort, 0, wire.MaxText+1),
			"a chunk that was not asked":  header(wire.Chunk, 1<<31, 8),
			"a chunk of another size":     slices.Concat(offer(100), header(wire.Chunk, 0, 101)),
			"more bytes after its last":   slices.Concat(header(wire.Done, 0, 0), header(wire.Cancel, 0, 0)),
			"unknown or out of range":     []byte("GET / HTTP/1.1\r\n\r\n"),
			"an offer out of turn or ran": offer(64*mib + 1),
		} {
			raw, p := r.rawClient(cause)
			raw.send(bytes)
			r.drops(p, link.ErrProtocol, cause)
			require.Contains(r, string(raw.await(wire.Abort)), cause, "the peer is told")
		}
		require.Zero(r, r.node.Stats().QueuedBytes)
		r.stillServes()
	})
}

// halves are the beginnings of a header, a frame and a chunk.
var halves = map[string][]byte{
	"header": header(wire.Message, 0, wire.MaxWhole)[:3],
	"frame":  header(wire.Message, 0, wire.MaxWhole),
	"chunk":  slices.Concat(offer(100*kib), header(wire.Chunk, 0, 100*kib), make([]byte, 50*kib)),
}

func TestCutFrameEndsItsSenderAfterTheWholeOnes(t *testing.T) {
	t.Parallel()
	onSockets(t, link.Config{}, func(r *rig) {
		for name, half := range halves {
			raw, p := r.rawClient(name)
			raw.send(frame(wire.Message, theTag, []byte("whole")), half)
			require.NoError(r, raw.plain.(*net.TCPConn).CloseWrite())
			r.drops(p, ucp.ErrPeerGone, "in the middle of a frame")
			require.NotErrorIs(r, p.Err(), io.EOF)
			require.Equal(r, p, r.recv().From())
			require.Zero(r, r.node.Stats().QueuedBytes)
		}
	})
}

func TestSlowFrameEndsItsSenderButSilenceDoesNot(t *testing.T) {
	t.Parallel()
	const limit = time.Second + 5*time.Second
	onSockets(t, link.Config{StallTime: time.Second}, func(r *rig) {
		_, idle := r.rawClient("idle")
		start := time.Now()
		var slow []*link.Peer
		for name, half := range halves {
			raw, p := r.rawClient(name)
			raw.send(half)
			slow = append(slow, p)
			if name != "header" {
				defer r.succeeds(raw.repeat(50*time.Millisecond, []byte{0}))
			}
		}
		if r.transport == "tls" {
			raw, p := r.rawClient("record")
			require.NoError(r, second(raw.plain.Write([]byte("\x17\x03\x03\x10\x00."))))
			slow = append(slow, p)
		}
		for _, p := range slow {
			r.drops(p, ucp.ErrPeerGone, "it began a frame, and then sent under 16 KiB in the StallTime of 1s and 5s more")
		}
		require.Greater(r, time.Since(start), limit-time.Second)
		require.Less(r, time.Since(start), limit+time.Second+tp.Promised(tp.Slack))
		require.NoError(r, idle.Err())
		require.Zero(r, r.node.Stats().QueuedBytes)
	})
}

func TestPeerThatAsksAndNeverReadsIsDropped(t *testing.T) {
	t.Parallel()
	onSockets(t, link.Config{}, func(r *rig) {
		region := r.register(make([]byte, mib), link.Readable)
		key := wire.Key(region.Key())
		for name, span := range map[string]int{"borrowed": mib, "copied": kib} {
			request := wire.StartRequest(nil, &key, mib)
			for range min(mib/span, wire.MaxRanges) {
				request = request.Add(0, span)
			}
			raw, p := r.rawClient(name)
			asking := raw.repeat(0, frame(wire.Read, 0, request))
			r.drops(p, link.ErrProtocol, "it has asked for over 16 MiB, and does not read them")
			r.succeeds(asking)
		}
		require.NoError(r, region.Close())
	})
}

func TestChatterKeepsNothingFromOthers(t *testing.T) {
	t.Parallel()
	stall := tp.Slowed(shortStall)
	onSockets(t, link.Config{MaxSize: mib, MaxBytes: mib, StallTime: stall}, func(r *rig) {
		chatter := header(wire.Cancel, 1<<30, 0)
		honest, _ := r.client("honest")
		raw, p := r.rawClient("holds the budget")
		raw.send(offer(mib))
		raw.await(wire.Pull)
		chattering := raw.repeat(stall/20, chatter)
		sent := honest.run(Job{N: 1, Sizes: []int{100 * kib}})
		r.drops(p, ucp.ErrPeerGone, "it held a part of MaxBytes")
		r.succeeds(chattering)
		r.succeeds(sent)
		r.recv()

		raw, p = r.rawClient("holds the receiver")
		raw.send(numbers(wire.Call, 0, 0))
		m := r.recv()
		chattering = raw.repeat(stall/20, chatter)
		r.succeeds(honest.run(Job{N: 1, Sizes: []int{8}}))
		require.ErrorContains(r, m.Reply(tp.Context(r), make([]byte, mib)), "it held a goroutine in Reply")
		r.succeeds(chattering)
		require.Equal(r, link.Failed, p.State())
	})
}

func TestBookkeepingForAPeerIsBounded(t *testing.T) {
	t.Parallel()
	if tp.MeasuredApart(t) {
		return
	}
	r := newRig(t, "tcp", link.Config{})
	for name, c := range map[string]struct {
		most, memory int
		frame        func(i uint32) []byte
	}{
		"streams":   {unreceivedStreams, 8 * mib, func(i uint32) []byte { return append(numbers(wire.StreamCall, 0, 0), frame(wire.ToCallee, i, nil)...) }},
		"mailboxes": {flow.MostMailboxes, 64 * mib, func(i uint32) []byte { return numbers(wire.Open, i, 1) }},
	} {
		raw, p := r.rawClient(name)
		before := tp.Settled(t)
		for i := 0; i < c.most; i += 512 {
			var frames []byte
			for j := range min(512, c.most-i) {
				frames = append(frames, c.frame(uint32(i+j))...)
			}
			raw.send(frames)
		}
		raw.send(frame(wire.Failure, 1<<30, make([]byte, 4))) // which shows when all have arrived
		tp.Eventually(t, tp.Patience, "it has them all", func() bool { return p.Stats().Drops.LateReplies == 1 || p.Err() != nil })
		require.NoError(t, p.Err())
		grown := tp.Settled(t) - before
		t.Logf("%d %s take %d KiB", c.most, name, grown/kib)
		require.Less(t, grown, c.memory)
		raw.send(c.frame(uint32(c.most)))
		r.drops(p, link.ErrProtocol, "")
	}
}

func TestEmptyOffersFillTheBudget(t *testing.T) {
	t.Parallel()
	const pages = 16
	r := newRig(t, "tcp", link.Config{MaxSize: 1, MaxBytes: pages * 4 * kib})
	raw, p := r.rawClient("client")
	for range pages {
		raw.send(offer(0))
		raw.await(wire.Pull)
		raw.send(header(wire.Chunk, 0, 0), numbers(wire.Commit, 1, uint64(wire.Message.With(0)), 0))
	}
	raw.send(offer(0))
	tp.Eventually(t, tp.Patience, "the next has to wait", func() bool { return link.Asks(r.node) == 1 })
	require.Equal(t, p, r.recv().From())
	raw.await(wire.Pull)
}

// FuzzPeer sends a whole node what it will after the handshake. That must end the peer alone, and leave nothing.
func FuzzPeer(f *testing.F) {
	message, stream := uint64(wire.Message.With(0)), uint64(wire.ToCallee.With(0))
	f.Add(slices.Concat(numbers(wire.Call, 0, 0, 7), header(wire.Cancel, 0, 0), header(wire.Goodbye, 0, 0), header(wire.Done, 0, 0)))
	f.Add(slices.Concat(offer(9), frame(wire.Chunk, 0, make([]byte, 9)), numbers(wire.Commit, 1, message, 0)))
	f.Add(slices.Concat(numbers(wire.StreamCall, 0, 0), frame(wire.ToCallee, 0, []byte("a")), numbers(wire.Offer, 2, stream, 8),
		numbers(wire.Withdraw, 2, stream), numbers(wire.Verdict, 0, uint64(wire.NoKey))))
	f.Add(slices.Concat(numbers(wire.Open, 5, 100), frame(wire.Mail, 5, nil), header(wire.Close, 5, 0), numbers(wire.Shutdown, 0, 0)))
	f.Add(frame(wire.Read, 0, wire.StartRequest(nil, new(wire.Key), 8).Add(0, 8)))
	f.Fuzz(func(t *testing.T, bytes []byte) {
		node, l := newNode(t, "tcp", link.Config{MaxSize: mib}), newPipes()
		served := later(func() error { return node.Serve(l) })
		handled := later(func() error {
			return node.Handle(context.Background(), 2, func(ctx context.Context, m link.Message) error {
				return m.Reply(ctx, make([]byte, kib*len(m.Bytes())))
			})
		})
		conn, _ := l.dial(t.Context(), "", "")
		raw := &rawPeer{Conn: conn, t: t}
		raw.say(rawHello("fuzz"))
		raw.hear(wire.NoteWelcome)
		raw.hear(wire.NoteAccepted)
		read := later(func() error { return second(io.Copy(io.Discard, conn)) })
		_, _ = conn.Write(bytes) // the node may have hung up
		require.NoError(t, conn.Close())
		_ = tp.Await(t, read)
		tp.Eventually(t, tp.Patience, "nothing is left", func() bool { return len(node.Peers()) == 0 && node.Stats().QueuedBytes == 0 })
		require.NoError(t, node.Close())
		require.ErrorIs(t, tp.Await(t, served), net.ErrClosed)
		require.ErrorIs(t, tp.Await(t, handled), net.ErrClosed)
	})
}
