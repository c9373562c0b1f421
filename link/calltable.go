package link

import "github.com/ucxrx/ucxrx/internal/engine"

// call is an open Call.
type call struct {
	id       uint32
	enrolled bool
	reply    *frame
	waiter   engine.WaitList
	next     *call // in its bucket, or among the spares
}

// callTable finds a peer's open calls by id. Ids are consecutive, so their low
// bits are a better and cheaper hash than a map's.
type callTable struct {
	buckets []*call // a power of two of them
	open    int
	nextID  uint32
	spare   *call
}

func (t *callTable) newCall() *call {
	c := t.spare
	if c == nil {
		return new(call)
	}
	t.spare = c.next
	return c
}

// enrol gives c, if any, its id, at the moment when it gets its place in the order.
func (t *callTable) enrol(c *call) kind {
	if c == nil {
		return kindMessage
	}
	if t.open == len(t.buckets) {
		t.grow()
	}
	c.id, c.enrolled = t.nextID, true
	t.nextID++
	t.open++
	t.insert(c)
	return kindCall
}

func (t *callTable) bucket(id uint32) **call { return &t.buckets[id&uint32(len(t.buckets)-1)] }

func (t *callTable) insert(c *call) {
	bucket := t.bucket(c.id)
	c.next, *bucket = *bucket, c
}

func (t *callTable) grow() {
	old := t.buckets
	t.buckets = make([]*call, max(2*len(old), 4))
	for _, c := range old {
		for c != nil {
			next := c.next
			t.insert(c)
			c = next
		}
	}
}

// find gives the call that still waits for the reply with this id, or nil.
func (t *callTable) find(id uint32) *call {
	if t.open == 0 {
		return nil
	}
	c := *t.bucket(id)
	for c != nil && (c.id != id || c.reply != nil) {
		c = c.next
	}
	return c
}

// finish takes back newCall's result.
func (t *callTable) finish(c *call) {
	if c.enrolled {
		link := t.bucket(c.id)
		for *link != c {
			link = &(*link).next
		}
		*link = c.next
		t.open--
	}
	c.enrolled, c.reply = false, nil
	c.next, t.spare = t.spare, c
}

func (t *callTable) wakeAll() {
	for _, c := range t.buckets {
		for ; c != nil; c = c.next {
			c.waiter.WakeAll()
		}
	}
}
