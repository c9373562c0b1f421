package contender

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/link"
)

// region is link's Read and Write. A streamed message is one transfer to the leader's
// region, and the next starts when it has ended.
type region struct {
	*node
	harness.Variant
	local   *link.Region
	theirs  []byte // key
	extents []link.Extent
	memory  harness.Growth
	read    uint64 // of an idle owner, in all
}

func openRegion(ctx context.Context, s harness.Setup) (harness.End, error) {
	size := s.Largest
	s.Largest = 0 // of the messages
	l, err := newNode(ctx, s)
	if err != nil {
		return nil, err
	}
	r := &region{node: l, Variant: s.Variant, extents: []link.Extent{{Len: size}}}
	if s.Blocks > 0 {
		r.extents, size = scatter(s.Blocks, size/s.Blocks), 2*size
	}
	memory := make([]byte, size)
	harness.TouchPages(memory)
	if r.local, err = l.Register(memory, link.Readable|link.Writable); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return r, nil
}

// scatter shuffles blocks in both regions, and leaves a gap after each.
func scatter(blocks, size int) (extents []link.Extent) {
	random := rand.New(rand.NewPCG(1, 1))
	local, remote := random.Perm(blocks), random.Perm(blocks)
	for i := range blocks {
		extents = append(extents, link.Extent{Local: 2 * size * local[i], Remote: 2 * size * remote[i], Len: size})
	}
	return extents
}

func (r *region) Address() []byte { return append(r.local.Key(), r.node.Address()...) }

func (r *region) Connect(addresses [][]byte) error {
	keySize := len(r.local.Key())
	r.theirs = addresses[0][:keySize]
	if err := r.node.Connect([][]byte{addresses[0][keySize:]}); err != nil {
		return err
	}
	return r.memory.Start()
}

func (r *region) Run(p harness.Pass, m *harness.Meter) (t harness.Tally, err error) {
	t, err = runCounted(p, m, func(role harness.Role, n int64) error {
		switch {
		case role == harness.Ping:
			return r.call(n)
		case role == harness.Pong:
			return r.take(n)
		case role == harness.Drain && r.Source == harness.Read:
			return r.transfer(r.peer.Read, n)
		case role == harness.Pour && r.Source == harness.Write:
			return r.transfer(r.peer.Write, n)
		case r.Idle:
			return r.sleepThrough(uint64(n) * uint64(p.Size))
		}
		return r.take(1)
	})
	if err == nil {
		t.Growth, err = r.memory.Peak()
	}
	return t, err
}

// transfer ends with a message to the owner, if that waits for one.
func (r *region) transfer(move func(context.Context, *link.Region, []byte, []link.Extent) error, n int64) error {
	for range n {
		if err := move(r.ctx, r.local, r.theirs, r.extents); err != nil {
			return err
		}
	}
	if r.Idle {
		return nil
	}
	return r.pour(1)
}

// sleepThrough returns when the peer has read this much more, so that the end of the
// pass at this end does not compete with it.
func (r *region) sleepThrough(bytes uint64) error {
	for r.read += bytes; r.peer.Stats().RegionBytesSent < r.read && r.peer.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
	return r.peer.Err()
}
