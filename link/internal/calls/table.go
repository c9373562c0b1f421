// Package calls has the open calls of one connection: those that this side has made,
// those that it is to answer, and a handler's context. It sends nothing itself, and
// the connection's lock guards all but the context.
package calls

import "iter"

// table finds calls by id. Ids are consecutive, so their low bits are a better and
// cheaper hash than a map's. Frames carry only the low 32 bits.
type table[T any] struct {
	buckets []*Entry[T] // a power of two of them
	count   int
	spare   *Entry[T]
}

// Entry is a call, and what its side keeps about it.
type Entry[T any] struct {
	Of T

	id     uint64
	listed bool
	next   *Entry[T] // in its bucket, or among the spares
}

// ID is the call's, as frames carry it.
func (e *Entry[T]) ID() uint32 { return uint32(e.id) }

// newEntry's result is not in the table yet.
func (t *table[T]) newEntry() *Entry[T] {
	e := t.spare
	if e == nil {
		return new(Entry[T])
	}
	t.spare = e.next
	return e
}

// free takes back an entry that is not in the table.
func (t *table[T]) free(e *Entry[T]) {
	*e = Entry[T]{next: t.spare}
	t.spare = e
}

func (t *table[T]) bucket(id uint32) **Entry[T] { return &t.buckets[id&uint32(len(t.buckets)-1)] }

func (t *table[T]) insert(e *Entry[T], id uint64) {
	if t.count == len(t.buckets) {
		t.grow()
	}
	e.id, e.listed = id, true
	t.count++
	t.link(e)
}

func (t *table[T]) link(e *Entry[T]) {
	bucket := t.bucket(uint32(e.id))
	e.next, *bucket = *bucket, e
}

func (t *table[T]) grow() {
	old := *t
	t.buckets = make([]*Entry[T], max(2*len(old.buckets), 4))
	for e := range old.all() {
		t.link(e)
	}
}

// find gives nil if no entry has the id.
func (t *table[T]) find(id uint32) *Entry[T] {
	if t.count == 0 {
		return nil
	}
	e := *t.bucket(id)
	for e != nil && uint32(e.id) != id {
		e = e.next
	}
	return e
}

func (t *table[T]) remove(e *Entry[T]) {
	link := t.bucket(uint32(e.id))
	for *link != e {
		link = &(*link).next
	}
	*link = e.next
	t.count--
}

// all lets the loop remove the entry that it is at.
func (t *table[T]) all() iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) {
		for _, e := range t.buckets {
			for e != nil {
				next := e.next
				if !yield(e) {
					return
				}
				e = next
			}
		}
	}
}
