package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// maxPooled bounds the data that a peer can make a worker find memory for.
const maxPooled = 64 << 20

// fetch is the one transfer of data that its sender has on offer.
type fetch struct {
	op     *op // while it is in flight
	err    error
	pooled []byte // where the data goes if Data has asked for it, from the worker's pool
	into   Part   // where it goes if ReadInto has
}

var errTakenElsewhere = errors.New("ucp: the message's data has gone into another buffer: it can be taken only once")

// Data gives the data in memory that is the message's until Release.
func (m Message) Data(ctx context.Context) ([]byte, error) {
	if !m.offered && m.a != nil && m.a.gen == m.gen {
		return m.a.slot.Data(), nil
	}
	if err := m.lock(); err != nil {
		return nil, err
	}
	defer m.a.w.mu.Unlock()
	return m.data(ctx)
}

func (m Message) data(ctx context.Context) ([]byte, error) {
	a := m.a
	switch {
	case !m.offered:
		return a.slot.Data(), nil
	case a.slot.Offered():
		if err := a.fetchPooled(m.size); err != nil {
			return nil, err
		}
	case a.pooled == nil:
		return nil, errTakenElsewhere
	}
	if err := m.awaitFetch(ctx); err != nil {
		return nil, err
	}
	return a.pooled[:m.size:m.size], nil
}

// ReadInto puts the data at off in b.
func (m Message) ReadInto(ctx context.Context, b *Buffer, off int) error {
	p, err := b.slice(off, m.size)
	if err != nil {
		return err
	}
	if err := m.lock(); err != nil {
		return err
	}
	a, part := m.a, Part{b, off, m.size}
	defer a.w.mu.Unlock()
	switch {
	case a.slot.Offered():
		if err := a.fetchInto(part); err != nil {
			return err
		}
	case a.into != part:
		return m.copyInto(ctx, b, p)
	}
	return m.awaitFetch(ctx)
}

// copyInto is for data that is in the message's own memory, or on its way there.
func (m Message) copyInto(ctx context.Context, b *Buffer, p []byte) error {
	if b.ReadOnly() {
		return errReadOnly
	}
	if err := b.Borrow(); err != nil {
		return err
	}
	defer b.GiveBack()
	data, err := m.data(ctx)
	copy(p, data)
	return err
}

func (a *arrival) fetchPooled(size int) error {
	if size > maxPooled {
		return fmt.Errorf("ucp: the message's %d bytes are over the %d that Data takes: use ReadInto", size, maxPooled)
	}
	o, err := a.w.admit()
	if err != nil {
		return err
	}
	a.pooled, err = a.w.stages.Get(size)
	if err == nil {
		o.c.Spans().Replace(a.pooled[:size])
		a.startFetch(o, false)
	}
	return err
}

func (a *arrival) fetchInto(part Part) error {
	o, err := a.w.admitReceive([]Part{part})
	if err == nil {
		a.into = part
		a.startFetch(o, !a.w.canPin(o))
	}
	return err
}

func (a *arrival) startFetch(o *op, packed bool) {
	if s := o.c.Fetch(a.slot, packed); s != ucx.OK {
		o.giveBack()
		a.err = fmt.Errorf("ucp: fetch an active message's data: %w", s)
		return
	}
	a.w.takeOp(o, opReceive)
	a.op, o.owner, o.packed = o, a, packed
	a.w.collect() // it may have ended at once
}

func (a *arrival) finish(_ *ucx.Op, err error) { a.op, a.err = nil, err }

func (m Message) awaitFetch(ctx context.Context) error {
	a := m.a
	var err error
	if a.op != nil {
		err = a.w.waitOp(ctx, a.op, a.op.gen)
	}
	switch {
	case a.gen != m.gen:
		return errReleased
	case a.op != nil:
		return err
	}
	return a.err
}

// endFetch leaves a fetch that is in flight to end by itself.
func (a *arrival) endFetch() {
	w := a.w
	switch {
	case a.op != nil:
		a.op.owner, a.op.stage = nil, a.pooled
	case a.pooled != nil:
		w.stages.Put(a.pooled)
	case a.slot.Offered() && !w.closing:
		a.slot.Refuse()
		w.touch()
	}
	a.fetch = fetch{}
}
