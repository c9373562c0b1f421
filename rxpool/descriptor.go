package rxpool

import (
	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/ucp"
)

// descriptor is a buffer on its way round: offered to the queue and posted,
// completed and in the FIFO, held by the user, released and offered again.
type descriptor struct {
	pool *Pool
	gen  uint64 // rises at Release, which ends its Message
	mem  []byte
	slot *ucx.Op
	next *descriptor // in the FIFO

	// The latest completion.
	tag  ucp.Tag
	size int
	err  error

	usualSize int // the largest message since the last trim, or unused
	touched   int // bytes from the start that may be resident
	stuck     bool
}

// unused is a usualSize that makes any message unusual.
const unused = -1

// noteUnusual does the bookkeeping for a completion that is not like the last ones.
func (p *Pool) noteUnusual(d *descriptor) {
	written := min(d.size, len(d.mem))
	d.usualSize = max(d.usualSize, written)
	p.recent = max(p.recent, written)
	if written > d.touched {
		p.touch(d, written)
	}
	if written < p.windowFrom || written > p.windowTo {
		p.setWindow(written)
	}
	if d.stuck {
		p.unstick(d)
	}
	d.err = engine.RecvError(d.slot.Status())
	if d.err != nil && p.outgrown(d) {
		p.stopForGrowth()
	}
}

// newDescriptor's result is with the pool, and not yet offered.
func (p *Pool) newDescriptor(size int) (*descriptor, error) {
	id := len(p.descriptors)
	if n := len(p.freeIDs); n > 0 {
		id = p.freeIDs[n-1]
	}
	mem, err := engine.Memory.Buffer(size)
	if err != nil {
		return nil, err
	}
	slot := p.q.NewSlot(id)
	if slot == nil {
		ucx.Unmap(mem)
		return nil, ucx.NoMemory
	}
	slot.SetMemory(mem)
	d := &descriptor{pool: p, mem: mem, slot: slot, usualSize: unused}
	if id == len(p.descriptors) {
		p.descriptors = append(p.descriptors, d)
	} else {
		p.descriptors[id], p.freeIDs = d, p.freeIDs[:len(p.freeIDs)-1]
	}
	p.stats.ReservedBytes += size
	return d, nil
}

func (p *Pool) free(d *descriptor) {
	id := d.slot.ID()
	ucx.Unmap(d.slot.Memory())
	d.slot.Destroy()
	p.stats.ReservedBytes -= len(d.mem)
	p.stats.ResidentBytes -= d.touched
	p.descriptors[id], p.freeIDs = nil, append(p.freeIDs, id)
}

// withdraw takes back the descriptors that no message has matched, the one that
// was to be posted next first. The result is valid until the next call.
func (p *Pool) withdraw() []*descriptor {
	p.withdrawn = p.withdrawn[:0]
	p.q.Withdraw()
	for slot := p.q.NextSpare(); slot != nil; slot = p.q.NextSpare() {
		p.withdrawn = append(p.withdrawn, p.descriptors[slot.ID()])
	}
	return p.withdrawn
}

// retire takes a descriptor out of use.
func (p *Pool) retire(d *descriptor) {
	p.inUse--
	switch {
	case p.state != running:
		p.free(d)
	case p.cfg.Mode == Probe:
		p.shelve(d)
		p.fit()
	default: // too short, or a stuck one that came back
		p.free(d)
		p.replenish()
	}
}
