package link

import "iter"

// table finds calls by id. Ids are consecutive, so their low bits are a better and
// cheaper hash than a map's. Frames carry only the low 32 bits.
type table[T any] struct {
	buckets []*entry[T] // a power of two of them
	count   int
	spare   *entry[T]
}

type entry[T any] struct {
	id   uint64
	next *entry[T] // in its bucket, or among the spares
	of   T
}

// newEntry's result is not in the table yet.
func (t *table[T]) newEntry() *entry[T] {
	e := t.spare
	if e == nil {
		return new(entry[T])
	}
	t.spare = e.next
	return e
}

// free takes back an entry that is not in the table.
func (t *table[T]) free(e *entry[T]) {
	*e = entry[T]{next: t.spare}
	t.spare = e
}

func (t *table[T]) bucket(id uint32) **entry[T] { return &t.buckets[id&uint32(len(t.buckets)-1)] }

func (t *table[T]) insert(e *entry[T], id uint64) {
	if t.count == len(t.buckets) {
		t.grow()
	}
	e.id = id
	t.count++
	t.link(e)
}

func (t *table[T]) link(e *entry[T]) {
	bucket := t.bucket(uint32(e.id))
	e.next, *bucket = *bucket, e
}

func (t *table[T]) grow() {
	old := *t
	t.buckets = make([]*entry[T], max(2*len(old.buckets), 4))
	for e := range old.all() {
		t.link(e)
	}
}

// find gives nil if no entry has the id.
func (t *table[T]) find(id uint32) *entry[T] {
	if t.count == 0 {
		return nil
	}
	e := *t.bucket(id)
	for e != nil && uint32(e.id) != id {
		e = e.next
	}
	return e
}

func (t *table[T]) remove(e *entry[T]) {
	link := t.bucket(uint32(e.id))
	for *link != e {
		link = &(*link).next
	}
	*link = e.next
	t.count--
}

// all lets the loop remove the entry that it is at.
func (t *table[T]) all() iter.Seq[*entry[T]] {
	return func(yield func(*entry[T]) bool) {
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
