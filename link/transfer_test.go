package link_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

const readWrite = link.Readable | link.Writable

// Offer is a region in a child. Unless Sparse, it has Fill's content for Tag.
type Offer struct {
	Size   int
	Access link.Access
	Tag    ucp.Tag
	Sparse bool
}

type offered struct {
	*link.Region
	memory []byte
}

// offers has a child's, by key.
var offers sync.Map

func offerOf(key []byte) offered {
	o, _ := offers.Load(string(key))
	return o.(offered)
}

func (r *remote) Offer(o Offer, key *[]byte) error {
	memory, err := tp.Map(o.Size)
	if err != nil {
		return err
	}
	if !o.Sparse {
		tp.Fill(o.Tag, memory)
	}
	region, err := r.node.Load().Register(memory, o.Access)
	if err == nil {
		*key = region.Key()
		offers.Store(string(*key), offered{region, memory})
	}
	return err
}

func (r *remote) Revoke(key []byte, _ *bool) error { return offerOf(key).Close() }

func (r *remote) Sum(key []byte, sum *[sha256.Size]byte) error {
	*sum = sha256.Sum256(offerOf(key).memory)
	return nil
}

// owner is a child whose program does nothing about the transfers to its regions.
type owner struct {
	child
	*link.Peer
	rig *rig
}

func (r *rig) owner() owner {
	c, p := r.client("owner")
	return owner{c, p, r}
}

func (o owner) offer(offer Offer) []byte { return tp.Call[[]byte](o.Process, "Offer", offer) }

func (o owner) holds(key, want []byte) {
	o.rig.Helper()
	require.Equal(o.rig, sha256.Sum256(want), tp.Call[[sha256.Size]byte](o.Process, "Sum", key), "the remote region's content")
}

func (r *rig) register(p []byte, a link.Access) *link.Region {
	r.Helper()
	region, err := r.node.Register(p, a)
	require.NoError(r, err)
	return region
}

func filled(tag ucp.Tag, size int) []byte { return tp.Fill(tag, make([]byte, size)) }

func whole(size int) []link.Extent { return []link.Extent{{Len: size}} }

// covering gives, by turns, each shape of extents that travels in its own way.
func covering(size, turn int) (extents []link.Extent) {
	block := []int{size, 128 * kib, 4 * kib}[turn%3]
	for at := 0; at < size; at += block {
		extents = append(extents, link.Extent{Local: at, Remote: at, Len: min(block, size-at)})
	}
	slices.Reverse(extents) // or they would be merged
	return extents
}

type transferFunc func(p *link.Peer, ctx context.Context, local *link.Region, key []byte, extents []link.Extent) error

var directions = map[string]transferFunc{"Read": (*link.Peer).Read, "Write": (*link.Peer).Write}

// randomExtents lie apart in Local. In Remote they may overlap, or follow each other.
func randomExtents(random *rand.Rand, size int) (extents []link.Extent) {
	count, longest := 1<<random.IntN(12), 1<<random.IntN(22)
	for at, from := random.IntN(size/2), 0; len(extents) < count && at <= size; {
		n := min(random.IntN(longest+1), size-at)
		if random.IntN(4) > 0 || from+n > size {
			from = random.IntN(size - n + 1)
		}
		extents = append(extents, link.Extent{Local: at, Remote: from, Len: n})
		at, from = at+n+random.IntN(2)*random.IntN(100), from+n
	}
	if random.IntN(2) == 0 {
		random.Shuffle(len(extents), func(i, j int) { extents[i], extents[j] = extents[j], extents[i] })
	}
	return extents
}

func TestRandomExtentsMatchAPlainCopy(t *testing.T) {
	t.Parallel()
	// Transfers are outside these limits.
	everywhere(t, link.Config{MaxSize: 1, MaxBytes: 1}, func(r *rig) {
		const size = 4*mib + 13
		o := r.owner()
		var results []<-chan error
		var moved [3]uint64
		for seed := range ucp.Tag(len(moved)) { // side by side, so that they share the window
			memory, mine, theirs := filled(seed, size), filled(seed, size), filled(100+seed, size)
			local, key := r.register(memory, 0), o.offer(Offer{Size: size, Access: readWrite, Tag: 100 + seed})
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			step := func(write bool) error {
				extents := randomExtents(random, size)
				for i, e := range extents {
					moved[seed] += uint64(e.Len)
					if write {
						extents[i] = link.Extent{Local: e.Remote, Remote: e.Local, Len: e.Len}
						copy(theirs[e.Local:], mine[e.Remote:][:e.Len])
					} else {
						copy(mine[e.Local:], theirs[e.Remote:][:e.Len])
					}
				}
				if write {
					return o.Write(tp.Context(r), local, key, extents)
				}
				return o.Read(tp.Context(r), local, key, extents)
			}
			results = append(results, later(func() error {
				for i := range tp.Rounds(1000) {
					if err := step(i%2 == 1); err != nil {
						return err
					}
					if !bytes.Equal(memory, mine) {
						return fmt.Errorf("seed %d: the local region is wrong after step %d", seed, i)
					}
				}
				return nil
			}))
			defer o.holds(key, theirs)
		}
		for _, result := range results {
			r.succeeds(result)
		}
		stats := o.Stats()
		require.Equal(r, moved[0]+moved[1]+moved[2], stats.RegionBytesSent+stats.RegionBytesReceived)
		require.Zero(r, stats.MessagesSent+stats.MessagesReceived)
	})
}

func TestRefusedTransfersChangeNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const size = 6 * mib // more than a window, so that the last extent is in a piece that is never asked for
		o, memory := r.owner(), filled(1, size+10)
		local := r.register(memory, 0)
		keys := map[link.Access][]byte{}
		for _, a := range []link.Access{0, link.Readable, link.Writable, readWrite} {
			keys[a] = o.offer(Offer{Size: size, Access: a, Tag: 2})
		}
		key, revoked := keys[readWrite], o.offer(Offer{Size: size, Access: readWrite, Tag: 2})
		tp.Call[bool](o.Process, "Revoke", revoked)
		refused := func(move transferFunc, key []byte, cause string, extents ...link.Extent) {
			r.Helper()
			err := move(o.Peer, tp.Context(r), local, key, extents)
			require.ErrorIs(r, err, link.ErrAccess)
			require.ErrorContains(r, err, cause)
		}
		all := link.Extent{Len: size}
		for _, move := range directions {
			for i := range key {
				wrong := slices.Clone(key)
				wrong[i] ^= 1
				refused(move, wrong, "no region with this key", all)
				refused(move, key[:i], "pass all 24", all)
			}
			refused(move, append(slices.Clone(key), 0), "has 25 bytes", all)
			refused(move, revoked, "has been closed", all)
			refused(move, revoked, "has been closed")
			refused(move, local.Key(), "another node's", all)
			refused(move, keys[0], "has not registered the region as", all)
			for _, e := range []link.Extent{{0, size - 1, 2}, {0, size + 1, 0}, {0, 0, size + 1}, {0, math.MaxInt - 1, 1}, {0, 1 << 32, 1}} {
				refused(move, key, `the region of peer "owner" has 6291456 bytes`, all, e)
			}
			for _, e := range []link.Extent{
				{-1, 0, 1}, {0, -1, 1}, {0, 0, -1}, {size + 10, 0, 1}, {size + 11, 0, 0}, {1, 1, math.MaxInt},
				{math.MaxInt, 0, 1}, {0, math.MaxInt, 1}, {math.MinInt, math.MinInt, math.MinInt},
			} {
				refused(move, key, "extent 1, ", all, e)
			}
			require.NoError(r, move(o.Peer, tp.Context(r), local, key, nil))
			require.NoError(r, move(o.Peer, tp.Context(r), local, key, []link.Extent{{size + 10, size, 0}}))
		}
		refused((*link.Peer).Read, keys[link.Writable], "as Readable", all)
		refused((*link.Peer).Write, keys[link.Readable], "as Writable", all)

		require.True(r, tp.Intact(1, memory))
		for _, key := range append(slices.Collect(maps.Values(keys)), revoked) {
			o.holds(key, filled(2, size))
		}
		require.NoError(r, o.Write(tp.Context(r), local, keys[link.Writable], whole(size)))
		o.holds(keys[link.Writable], memory[:size])
		require.NoError(r, o.Read(tp.Context(r), local, keys[link.Readable], whole(size)))
		require.True(r, tp.Intact(2, memory[:size]))
		require.NoError(r, local.Close())
	})
}

func TestMostExtents(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const most = 1 << 18
		o, memory := r.owner(), make([]byte, most)
		local, key := r.register(memory, 0), o.offer(Offer{Size: most, Access: readWrite, Tag: 1})
		mirror := make([]link.Extent, most)
		for i := range mirror {
			mirror[i] = link.Extent{Local: i, Remote: most - 1 - i, Len: 1}
		}
		require.NoError(r, o.Read(tp.Context(r), local, key, mirror))
		slices.Reverse(memory)
		require.True(r, tp.Intact(1, memory))
		require.NoError(r, o.Write(tp.Context(r), local, key, mirror))
		slices.Reverse(memory)
		o.holds(key, memory)

		err := o.Read(tp.Context(r), local, key, append(mirror, link.Extent{}))
		require.ErrorIs(r, err, link.ErrTooLarge)
		require.ErrorContains(r, err, "limit of 262144")
	})
}

func TestRegionsOver4GiB(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const size, far = 5 << 30, 4<<30 - mib/2 // the extents straddle 4 GiB
		o, memory := r.owner(), tp.Mapped(r, size)
		local, key := r.register(memory, 0), o.offer(Offer{Size: size, Access: readWrite, Sparse: true})
		tp.Fill(1, memory[size-mib:])
		require.NoError(r, o.Write(tp.Context(r), local, key, []link.Extent{{size - mib, far, mib}}))
		require.NoError(r, o.Read(tp.Context(r), local, key, []link.Extent{{far, far, mib}, {0, 0, mib}}))
		require.True(r, tp.Intact(1, memory[far:][:mib]))
		require.Zero(r, slices.Max(memory[:mib]), "an offset has wrapped")
		require.ErrorIs(r, o.Read(tp.Context(r), local, key, []link.Extent{{0, size, 1}}), link.ErrAccess)
	})
}

func TestCallsAndSmallTransfersPassALongRead(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		// The read repeats one extent, since touching 1 GiB of new memory takes a virtual machine many seconds.
		const extent, repeats = 128 * mib, 8
		o := r.owner()
		o.start("Echo")
		key, local := o.offer(Offer{Size: extent, Access: link.Readable, Sparse: true}), r.register(tp.Mapped(r, extent), 0)
		small := r.register(make([]byte, 8), 0)
		read := later(func() error { return o.Read(tp.Context(r), local, key, slices.Repeat(whole(extent), repeats)) })
		passed := 0
		for ctx := tp.Context(r); len(read) == 0; {
			_, err := callText(ctx, o.Peer, 0, "hello")
			err = errors.Join(err, o.Read(ctx, small, key, whole(8)))
			arrived := o.Stats().RegionBytesReceived
			require.NoError(r, err, "after %d calls and %d bytes", passed, arrived)
			if arrived > mib && arrived < extent*repeats {
				passed++
			}
		}
		r.succeeds(read)
		r.Logf("%d calls and as many small reads passed", passed)
		require.GreaterOrEqual(r, passed, 2*repeats)
	})
}

func TestCancelledTransfersReturnAndTheConnectionGoesOn(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const size = 4 * mib
		o, memory := r.owner(), filled(1, size)
		local, key := r.register(memory, 0), o.offer(Offer{Size: size, Access: readWrite, Tag: 2})
		patient := r.register(make([]byte, 8), 0)
		o.Signal(syscall.SIGSTOP)
		var waiting []<-chan error
		for i := range 100 { // more than there are slots
			for _, move := range directions {
				require.Equal(r, context.DeadlineExceeded, move(o.Peer, tp.Impatient(r), local, key, whole([]int{8, 8 * kib, size}[i/40])))
			}
			if i%10 == 0 {
				waiting = append(waiting, tp.Blocked(r, func(ctx context.Context) error { return o.Read(ctx, patient, key, whole(8)) }))
			}
		}
		o.Signal(syscall.SIGCONT)
		for _, result := range waiting {
			r.succeeds(result)
		}
		require.True(r, tp.Intact(1, memory), "what was cancelled before the peer saw it")
		require.NoError(r, o.Read(tp.Context(r), local, key, whole(size)))
		require.True(r, tp.Intact(2, memory))
	})
}

func TestTransfersEndWithTheirPeer(t *testing.T) {
	t.Parallel()
	for name, move := range directions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			everywhere(t, link.Config{}, func(r *rig) {
				const size = 8 * mib
				for want, end := range map[error]func(owner){
					ucp.ErrPeerGone: func(o owner) { o.Reap() },
					io.EOF:          func(o owner) { r.succeeds(o.start("Close")) },
					ucp.ErrClosed:   func(o owner) { require.NoError(r, o.Close()) },
				} {
					o, memory := r.owner(), tp.Mapped(r, size)
					local, key := r.register(memory, 0), o.offer(Offer{Size: size, Access: readWrite})
					ended := repeat(r, move, o.Peer, local, key, size)
					r.awaitMoving(o.Peer)
					end(o)
					require.ErrorIs(r, tp.Await(r, ended), want)
					require.ErrorIs(r, o.Err(), want)
					require.NoError(r, local.Close())
					tp.Forbid(r, memory)
				}
			})
		})
	}
}

// repeat transfers a whole region until that fails.
func repeat(t testing.TB, move transferFunc, p *link.Peer, local *link.Region, key []byte, size int) <-chan error {
	ctx := tp.Context(t)
	return later(func() (err error) {
		for turn := 0; err == nil; turn++ {
			err = move(p, ctx, local, key, covering(size, turn))
		}
		return err
	})
}

func (r *rig) awaitMoving(p *link.Peer) {
	tp.Eventually(r, tp.Patience, "the transfers are under way", func() bool {
		s := p.Stats()
		return s.RegionBytesSent+s.RegionBytesReceived > 3*mib
	})
}

func TestTransfersAndPartsAllocateNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		const size = 3 * mib
		ctx, other := tp.Context(r), newNode(r, r.transport, link.Config{}) // here, so that both ends count
		p, key := dial(r, other, r.addr), r.register(make([]byte, size), readWrite).Key()
		memory, header := make([]byte, size), make([]byte, 32)
		local, err := other.Register(memory, 0)
		require.NoError(r, err)
		var blocks []link.Extent
		for i := range 256 {
			blocks = append(blocks, link.Extent{Local: 8 * kib * i, Remote: 8 * kib * (255 - i), Len: 4 * kib})
		}
		require.Zero(r, allocsPerRun(30, func() {
			if p.Read(ctx, local, key, []link.Extent{{Len: size}}) != nil || p.Write(ctx, local, key, []link.Extent{{Len: size}}) != nil ||
				p.Read(ctx, local, key, blocks) != nil || p.Write(ctx, local, key, blocks) != nil {
				r.Fatal("a transfer failed")
			}
		}))
		go func() { _ = echo(r.node) }() // until the node closes
		for _, n := range []int{8, mib} {
			require.Zero(r, allocsPerRun(100, func() {
				reply, err := p.CallParts(ctx, 0, header, memory[:n])
				if reply.Release(); err != nil || p.SendParts(ctx, 0, header, memory[:n]) != nil {
					r.Fatal("a message failed")
				}
			}), "%d bytes", n)
		}
	})
}
