package engine

import (
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Ops lie in blocks that are mapped for them, about 150 to a block. From malloc,
// the pages of a burst would often stay with the process.
const (
	opBlockBytes = 64 << 10
	keptOpBlocks = 8 // after a burst
)

// opTable recycles ops, so that a steady flow allocates nothing.
type opTable struct {
	all  []*op // by the C half's id, and so in the order of their blocks
	free []*op

	blocks   [][]byte // all but the last are full
	perBlock int

	unused int         // how many of the first free ones were not used since the last trim
	trim   *time.Timer // nil while there are few
}

// addOp makes one more free op.
func (w *Worker) addOp() (*op, error) {
	t, size := &w.ops, w.c.OpSize()
	t.perBlock = opBlockBytes / size
	id := len(t.all)
	if id%t.perBlock == 0 {
		block, err := Memory.Buffer(opBlockBytes)
		if err != nil {
			return nil, err
		}
		t.blocks = append(t.blocks, block)
		w.scheduleTrim()
	}
	o := &op{c: w.c.PlaceOp(t.blocks[id/t.perBlock][id%t.perBlock*size:], id)}
	t.all = append(t.all, o)
	t.free = append(t.free, o)
	return o, nil
}

func (w *Worker) scheduleTrim() {
	if t := &w.ops; len(t.blocks) > keptOpBlocks && t.trim == nil {
		t.trim = time.AfterFunc(recycle.Idle, w.trimOps)
	}
}

// trimOps frees as many ops as no operation has needed for recycle.Idle.
func (w *Worker) trimOps() {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := &w.ops
	if surplus := len(t.blocks) - keptOpBlocks; surplus > 0 && t.unused >= t.perBlock {
		t.dropBlocks(min(surplus, t.unused/t.perBlock))
		trimHeapSoon() // small sends that waited had copies there
	}
	t.unused, t.trim = len(t.free), nil
	w.scheduleTrim()
}

// dropBlocks unmaps up to n blocks whose ops are all free, and renumbers the ops that stay.
func (t *opTable) dropBlocks(n int) {
	var all []*op
	var blocks [][]byte
	for i, ops := range slices.Collect(slices.Chunk(t.all, t.perBlock)) {
		if n == 0 || slices.ContainsFunc(ops, func(o *op) bool { return o.kind != opFree }) {
			all = append(all, ops...)
			blocks = append(blocks, t.blocks[i])
			continue
		}
		for _, o := range ops {
			o.c.Destroy()
			o.c = nil
		}
		ucx.Unmap(t.blocks[i])
		n--
	}
	t.all, t.blocks = all, blocks
	t.free = slices.Clone(slices.DeleteFunc(t.free, func(o *op) bool { return o.c == nil }))
	for id, o := range t.all {
		o.c.SetID(id)
	}
}
