package calls

import "iter"

// Outgoing is the calls that this side has made, each with a T of its caller's.
type Outgoing[T any] struct {
	table table[T]
	sent  uint64

	// Once the peer is closing, its program sees no calls but the first seen.
	refused  bool
	seen     uint64
	shutdown bool
}

// New gives a call that has no id yet. Its caller must Finish it.
func (o *Outgoing[T]) New() *Entry[T] { return o.table.newEntry() }

// Enrol gives c its id, at the moment when it gets its place among the frames.
func (o *Outgoing[T]) Enrol(c *Entry[T]) {
	o.table.insert(c, o.sent)
	o.sent++
}

// Finish takes c back.
func (o *Outgoing[T]) Finish(c *Entry[T]) {
	if c.listed {
		o.table.remove(c)
	}
	o.table.free(c)
}

// Find gives nil unless a call with this id is open.
func (o *Outgoing[T]) Find(id uint32) *Entry[T] { return o.table.find(id) }

// All gives the calls that have an id.
func (o *Outgoing[T]) All() iter.Seq[*Entry[T]] { return o.table.all() }

// Len is how many calls have an id.
func (o *Outgoing[T]) Len() int { return o.table.count }

// Refuse takes the peer's word on how many calls its program sees in all, and on
// whether it is shutting down, and so will answer those. Only its first word counts.
func (o *Outgoing[T]) Refuse(seen uint64, shutdown bool) {
	if !o.refused {
		o.refused, o.seen, o.shutdown = true, seen, shutdown
	}
}

// ShuttingDown reports that the peer takes no more calls, and still answers others.
func (o *Outgoing[T]) ShuttingDown() bool { return o.shutdown }

// Unseen reports that the peer's program has not seen c, and never will.
func (o *Outgoing[T]) Unseen(c *Entry[T]) bool { return !c.listed || o.refused && c.id >= o.seen }
