package rxpool

import (
	"github.com/ucxrx/ucxrx/internal/recvq"
	"github.com/ucxrx/ucxrx/ucp"
)

// descriptor is a buffer on its way round: offered to the queue and posted,
// completed and in the FIFO, held by the user, released and offered again.
type descriptor struct {
	pool *Pool
	gen  uint64 // rises at Release, which ends its Message
	mem  []byte
	slot recvq.Slot
	id   int

	// The latest completion.
	tag  ucp.Tag
	size int
	seq  uint64
	err  error

	touched int  // bytes from the start that may be resident
	used    bool // since the last trim
	stuck   bool
}

// newDescriptor's result is with the pool, and not yet offered.
func (p *Pool) newDescriptor(size int) (*descriptor, error) {
	id := len(p.descriptors)
	if n := len(p.freeIDs); n > 0 {
		id = p.freeIDs[n-1]
	}
	slot, mem, err := p.q.NewSlot(id, size)
	if err != nil {
		return nil, err
	}
	d := &descriptor{pool: p, mem: mem, slot: slot, id: id}
	if id == len(p.descriptors) {
		p.descriptors = append(p.descriptors, d)
	} else {
		p.descriptors[id], p.freeIDs = d, p.freeIDs[:len(p.freeIDs)-1]
	}
	p.stats.ReservedBytes += size
	return d, nil
}

func (p *Pool) free(d *descriptor) {
	p.q.Free(d.slot)
	p.stats.ReservedBytes -= len(d.mem)
	p.stats.ResidentBytes -= d.touched
	p.descriptors[d.id], p.freeIDs = nil, append(p.freeIDs, d.id)
}

// withdraw takes back the descriptors that no message has matched, the one that
// was to be posted next first. The result is valid until the next call.
func (p *Pool) withdraw() []*descriptor {
	p.withdrawn = p.withdrawn[:0]
	p.q.Withdraw(p.takeBack)
	return p.withdrawn
}

// recycle takes back a descriptor that is in use: offered, queued or held.
func (p *Pool) recycle(d *descriptor) {
	if len(d.mem) == p.offerSize && p.inUse <= p.cfg.Depth {
		p.q.Offer(d.slot)
		return
	}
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
