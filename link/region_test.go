package link_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// Use is a child's transfers of a whole region, whose content is Fill's for Tag.
type Use struct {
	Direction string
	Key       []byte
	Size      int
	Tag       ucp.Tag
	Forever   bool
}

func (r *remote) Use(u Use, _ *bool) error {
	memory := filled(u.Tag, u.Size)
	local, err := r.node.Load().Register(memory, 0)
	for turn := 0; (turn == 0 || u.Forever) && err == nil; turn++ {
		if u.Direction == "Read" {
			clear(memory)
		}
		err = directions[u.Direction](r.peer.Load(), context.Background(), local, u.Key, covering(u.Size, turn))
		if err == nil && !tp.Intact(u.Tag, memory) {
			return errors.New("a transfer succeeded with wrong bytes")
		}
	}
	return errors.Join(err, local.Close())
}

func (c child) use(u Use) <-chan error { return tp.Go(c.Process, "Use", u, new(bool)) }

// eachFate runs f for both directions, and for all that can become of a peer. Only a
// stopped one is given little time.
func eachFate(t *testing.T, f func(r *rig, direction, fate string)) {
	for direction := range directions {
		for fate, linger := range map[string]time.Duration{"running": 0, "stopped": stoppedLinger, "killed": 0} {
			t.Run(direction+" "+fate, func(t *testing.T) {
				t.Parallel()
				everywhere(t, link.Config{Linger: linger}, func(r *rig) {
					listener := net.ListenConfig{Control: smallBuffers}
					r.addr, r.smallBuffers = r.serve(listener.Listen(r.Context(), "tcp", "127.0.0.1:0")), true
					for range tp.Scaled(1, 10) {
						f(r, direction, fate)
					}
				})
			})
		}
	}
}

// smallBuffers is for both ends of a socket. Else the kernel grows their buffers, until it
// takes a whole window of pieces for a peer that is stopped.
func smallBuffers(_, _ string, raw syscall.RawConn) (err error) {
	closed := raw.Control(func(fd uintptr) {
		for _, option := range []int{unix.SO_SNDBUF, unix.SO_RCVBUF} {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, 128*kib))
		}
	})
	return errors.Join(err, closed)
}

const stoppedLinger = 300 * time.Millisecond

// closeUnder closes a region that c is busy with, and takes its memory away.
func (r *rig) closeUnder(c child, fate string, region *link.Region, memory []byte) {
	switch fate {
	case "running":
		tp.Eventually(r, tp.Patience, "a piece is under way", func() bool { return link.Held(region) })
	case "stopped":
		r.stopInMidPiece(c, region)
		defer c.Signal(syscall.SIGCONT)
	case "killed":
		r.stopInMidPiece(c, region)
		c.Signal(syscall.SIGKILL)
	}
	// On a busy machine, the short Linger may pass before this process has had a core.
	tp.Eventually(r, tp.Promised(stoppedLinger+tp.Slack), "the region closes", func() bool {
		return tp.Await(r, later(region.Close)) == nil
	})
	tp.Forbid(r, memory)
}

func (r *rig) stopInMidPiece(c child, region *link.Region) {
	tp.Eventually(r, tp.Patience, "the peer stops with a piece under way", func() bool {
		c.Signal(syscall.SIGSTOP)
		time.Sleep(tp.Slowed(20 * time.Millisecond)) // for those that can end without it
		held := link.Held(region)
		if !held {
			c.Signal(syscall.SIGCONT)
		}
		return held
	})
}

// kept reports whether a stopped peer cannot be holding the memory, and so must be kept.
func (r *rig) kept(fate string) bool {
	return fate == "running" || fate == "stopped" && r.transport != "rc"
}

func TestRegionClosesUnderAPeersTransfers(t *testing.T) {
	t.Parallel()
	eachFate(t, func(r *rig, direction, fate string) {
		const size = 8 * mib
		c, p := r.client("user")
		defer func() { c.Reap(); tp.Await(r, p.Done()) }()
		memory := tp.Fill(1, tp.Mapped(r, size))
		region := r.register(memory, readWrite)
		used := c.use(Use{Direction: direction, Key: region.Key(), Size: size, Tag: 1, Forever: true})
		r.awaitMoving(p)
		r.closeUnder(c, fate, region, memory)
		err := tp.Await(r, used)
		if r.kept(fate) {
			require.ErrorContains(r, err, link.ErrAccess.Error())
			r.succeeds(c.use(Use{Direction: direction, Key: r.register(filled(2, mib), readWrite).Key(), Size: mib, Tag: 2}))
		} else if fate == "stopped" {
			require.Regexp(r, "access denied|peer is gone", err)
		}
	})
}

func TestRegionClosesUnderItsOwnTransfers(t *testing.T) {
	t.Parallel()
	eachFate(t, func(r *rig, direction, fate string) {
		const size = 8 * mib
		o, memory := r.owner(), tp.Fill(1, tp.Mapped(r, size))
		defer func() { o.Reap(); tp.Await(r, o.Done()) }()
		local, key := r.register(memory, 0), o.offer(Offer{Size: size, Access: readWrite, Tag: 1})
		ended := repeat(r, directions[direction], o.Peer, local, key, size)
		r.awaitMoving(o.Peer)
		r.closeUnder(o.child, fate, local, memory)
		err := tp.Await(r, ended)
		if r.kept(fate) {
			require.ErrorIs(r, err, ucp.ErrClosed)
			again := make([]byte, size)
			require.NoError(r, o.Read(tp.Context(r), r.register(again, 0), key, whole(size)))
			require.True(r, tp.Intact(1, again), "a write that was cut short has sent other bytes than the region's")
		} else {
			require.True(r, errors.Is(err, ucp.ErrClosed) || errors.Is(err, ucp.ErrPeerGone), err)
		}
	})
}

// Destroy closes a region and takes its memory away.
func (r *remote) Destroy(key []byte, _ *bool) error {
	o := offerOf(key)
	if err := o.Close(); err != nil {
		return err
	}
	return unix.Mprotect(o.memory, unix.PROT_NONE)
}

func TestTransfersRaceCancelsAndClosesAtBothEnds(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		o := r.owner()
		o.start("Echo")
		random := rand.New(rand.NewPCG(1, 3))
		soon := func(f func() error) <-chan error {
			delay := time.Duration(random.IntN(1<<random.IntN(14))) * time.Microsecond
			return later(func() error { time.Sleep(delay); return f() })
		}
		for range tp.Rounds(600) {
			size := 1 + random.IntN(1<<(10+random.IntN(13)))
			memory := tp.Fill(1, tp.Mapped(r, size))
			local, key := r.register(memory, 0), o.offer(Offer{Size: size, Access: readWrite, Tag: 1})
			ctx, cancel := context.WithCancel(tp.Context(r))
			var transfers []<-chan error
			for i := range 8 {
				move := directions[[]string{"Read", "Write"}[i%2]]
				transfers = append(transfers, later(func() (err error) {
					for ctx := []context.Context{ctx, r.Context()}[i/4]; err == nil; {
						err = move(o.Peer, ctx, local, key, covering(size, i))
					}
					return err
				}))
			}
			for _, done := range []<-chan error{
				soon(func() error { cancel(); return nil }),
				soon(func() error { return <-tp.Go(o.Process, "Destroy", key, new(bool)) }),
				soon(func() error { return second(callText(tp.Context(r), o.Peer, 0, "hello")) }),
				soon(local.Close),
			} {
				r.succeeds(done)
			}
			require.True(r, tp.Intact(1, memory), "a piece that was cut off has brought other bytes")
			tp.Forbid(r, memory)
			for _, result := range transfers {
				err := tp.Await(r, result)
				require.True(r, errors.Is(err, context.Canceled) || errors.Is(err, link.ErrAccess) || errors.Is(err, ucp.ErrClosed), err)
			}
		}
		require.NoError(r, o.Close())
	})
}

func TestTransfersGoOnDuringShutdownUntilTheAnswer(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const size = 4 * mib
		o := r.owner()
		local, key := r.register(filled(1, size), 0), o.offer(Offer{Size: size, Access: link.Writable})
		called := o.run(Job{N: 1, Sizes: []int{0}, Calls: true})
		m := r.recv()
		down := r.shutdown()
		require.NoError(r, o.Write(tp.Context(r), local, key, whole(size)))
		require.NoError(r, m.Reply(tp.Context(r), nil))
		r.succeeds(called)
		r.succeeds(down)
		o.holds(key, filled(1, size))
	})
}

func TestRegionOfAReadOnlyFile(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const size = 3*mib + 5
		file, o := tp.ReadOnlyFile(r, 1, size), r.owner()
		for _, a := range []link.Access{link.Writable, readWrite} {
			err := second(r.node.Register(file, a))
			require.ErrorIs(r, err, link.ErrAccess)
			require.ErrorContains(r, err, "read-only")
		}
		region := r.register(file, link.Readable)
		r.succeeds(o.use(Use{Direction: "Read", Key: region.Key(), Size: size, Tag: 1}))
		require.ErrorContains(r, tp.Await(r, o.use(Use{Direction: "Write", Key: region.Key(), Size: size})), "as Writable")

		key := o.offer(Offer{Size: size, Access: readWrite})
		require.ErrorIs(r, o.Read(tp.Context(r), region, key, whole(size)), link.ErrAccess)
		require.NoError(r, o.Write(tp.Context(r), region, key, whole(size)))
		o.holds(key, file)
		require.NoError(r, region.Close())
	})
}

// An RDMA device would go on using the pages that an earlier slice had.
func TestRegionsAcrossFreeOSMemory(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		const size = 2 * mib
		c, _ := r.client("user")
		tp.AcrossFreeOSMemory(r, size, func(round ucp.Tag, memory []byte) {
			region := r.register(tp.Fill(round, memory), readWrite)
			r.succeeds(c.use(Use{Direction: "Read", Key: region.Key(), Size: size, Tag: round}))
			r.succeeds(c.use(Use{Direction: "Write", Key: region.Key(), Size: size, Tag: 100 + round}))
			require.NoError(r, region.Close())
			require.True(r, tp.Intact(100+round, memory))
		})
	})
}

func TestRegionsAreLimited(t *testing.T) {
	t.Parallel()
	r := newRig(t, testlink.Transports()[0], link.Config{})
	const many = 1 << 16
	require.Equal(t, 1<<18, link.SetMaxRegions(r.node, many), "the documented limit")
	memory := make([]byte, many)
	var last *link.Region
	keys := make(map[string]bool)
	for i := range many {
		last = r.register(memory[i:i+1], link.Writable)
		keys[string(last.Key())] = true
	}
	require.Len(t, keys, many)
	require.ErrorContains(t, second(r.node.Register(memory, 0)), "65536 regions, which is the limit")
	c, _ := r.client("user")
	r.succeeds(c.use(Use{Direction: "Write", Key: last.Key(), Size: 1, Tag: 1}))
	require.NoError(t, last.Close())
	require.Equal(t, filled(1, 1), memory[many-1:])
	r.register(memory, 0)
}

func TestRegionMisuse(t *testing.T) {
	t.Parallel()
	r := newRig(t, testlink.Transports()[0], link.Config{})
	o, ctx := r.owner(), tp.Context(t)
	key, closed := o.offer(Offer{Size: 8, Access: readWrite}), r.register(make([]byte, 8), 0)
	clear(closed.Key())
	require.NotEqual(t, make([]byte, len(key)), closed.Key(), "each is a copy")
	require.NoError(t, closed.Close())
	require.NoError(t, closed.Close())
	foreign, err := newNode(t, r.transport, link.Config{}).Register(nil, 0)
	require.NoError(t, err)
	for _, move := range directions {
		require.ErrorIs(t, move(o.Peer, ctx, closed, key, whole(8)), ucp.ErrClosed)
		require.ErrorContains(t, move(o.Peer, ctx, foreign, key, nil), "another node")
		require.ErrorContains(t, move(o.Peer, ctx, nil, key, nil), "Node.Register")
		require.ErrorContains(t, move(o.Peer, ctx, new(link.Region), key, nil), "Node.Register")
	}
	require.ErrorContains(t, new(link.Region).Close(), "Node.Register")
	require.ErrorContains(t, second(new(link.Node).Register(nil, 0)), "link.New")
	require.ErrorContains(t, second(r.node.Register(nil, 4)), "unknown Access")

	open := r.register(make([]byte, 8), 0)
	require.NoError(t, r.node.Close())
	require.ErrorIs(t, o.Read(ctx, open, key, nil), ucp.ErrClosed)
	require.NoError(t, open.Close())
	require.ErrorIs(t, second(r.node.Register(nil, 0)), ucp.ErrClosed)
}
