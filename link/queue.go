package link

import (
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// queue is the messages that wait in an inbox or a mailbox. They stay in the form in
// which they came, so each costs no more memory than its frame.
type queue struct {
	runs  []run
	head  int // the first that has a message left
	count int // of messages
}

// run is frames that follow each other in a block, or one message that fills it.
type run struct {
	block      *carrier.Block
	start, end int
	whole      wire.Header // of the one message, or else zero
	charge     flow.Charge
}

// copyMax is the longest run that is copied to the end of the one before, to save its block.
const copyMax = 4 << 10

func (q *queue) empty() bool { return q.count == 0 }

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
		q.count += count
		return nil
	case len(frames) < r.block.Len && 2*len(frames) < len(r.block.Mem):
		own, err := c.NewBlock(len(frames))
		if err != nil {
			return err
		}
		defer own.Drop() // it has one user already
		copied := run{block: own}
		copied.extend(frames, r.charge)
		*r = copied
	}
	r.block.Keep(count)
	q.count += count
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

// take gives the next message's header, and where it begins in its block. If that leaves
// the run spent, the caller must pop it.
func (q *queue) take() (h wire.Header, block *carrier.Block, at int, spent bool) {
	q.count--
	r := &q.runs[q.head]
	if r.whole != 0 {
		return r.whole, r.block, wholeBlock, true
	}
	at = r.start
	h, size := wire.Peek(r.block.Mem[at:])
	r.start += wire.Length(size)
	return h, r.block, at, r.start == r.end
}

// pop gives the charge that is now free.
func (q *queue) pop() flow.Charge {
	charge := q.runs[q.head].charge
	q.head++
	if q.empty() {
		q.runs, q.head = q.runs[:0], 0
	}
	return charge
}
