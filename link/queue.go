package link

import (
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// queue is the messages that wait in an inbox or a mailbox. They stay in the form in
// which they came, so each costs no more memory than its frame.
type queue struct {
	runs []run
	head int // the first that has a message left
}

// run is frames that follow each other in a block, or one message that fills it.
type run struct {
	block      *carrier.Block
	start, end int
	whole      wire.Header // of the one message, or else zero
	charge     flow.Charge
}

// copyMax is the longest run that is copied to the end of the one before, to save its block.
const copyMax = 2 << 10

func (q *queue) empty() bool { return q.head == len(q.runs) }

// add makes each of the run's messages a user of a block. A run keeps the block that
// it came in only if it makes good use of that, since the block stays until all its
// messages are released. It needs the carrier's lock too.
func (q *queue) add(r *run, count int, c carrier.Carrier) error {
	frames := r.block.Mem[r.start:r.end]
	switch last := len(q.runs) - 1; {
	case r.whole != 0:
	case !q.empty() && len(frames) <= copyMax && q.runs[last].hasRoom(len(frames)):
		q.runs[last].extend(frames, r.charge)
		q.runs[last].block.Keep(count)
		return nil
	case len(frames) < r.block.Len && 2*len(frames) < len(r.block.Mem):
		own, err := c.NewBlock(len(frames))
		if err != nil {
			return err
		}
		count-- // NewBlock has counted one
		copied := run{block: own}
		copied.extend(frames, r.charge)
		*r = copied
	}
	r.block.Keep(count)
	if len(q.runs) == cap(q.runs) && q.head > len(q.runs)/2 {
		q.runs, q.head = append(q.runs[:0], q.runs[q.head:]...), 0
	}
	q.runs = append(q.runs, *r)
	return nil
}

func (r *run) hasRoom(length int) bool {
	return r.whole == 0 && r.end == r.block.Len && r.end+length <= len(r.block.Mem)
}

func (r *run) extend(frames []byte, charge flow.Charge) {
	r.end += copy(r.block.Mem[r.end:], frames)
	r.block.Len = r.end
	r.charge.Add(charge)
}

// take gives the next message. A run's charge is freed with its last.
func (q *queue) take(from *Peer) (m Message, freed flow.Charge) {
	r := &q.runs[q.head]
	h, at := r.whole, wholeBlock
	if h == 0 {
		var size int
		at = r.start
		h, size = wire.Peek(r.block.Mem[at:])
		r.start += wire.Length(size)
	}
	m = messageIn(r.block, at, from, roleOf(h.Kind()))
	m.label.tag = h.Value()
	if r.start == r.end {
		freed = r.charge
		q.head++
		if q.empty() {
			q.runs, q.head = q.runs[:0], 0
		}
	}
	return m, freed
}
