package link

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// frame is a received UCX message, shared by the Messages in it.
type frame struct {
	store *frameStore
	slot  *ucx.Op
	mem   []byte
	next  *frame

	// Set on arrival.
	data  []byte
	kind  kind
	form  form
	value uint32
	has   contents
	held  int // of the window or the budget; in a mailbox, of data

	// Guarded by the lane's lock.
	gen        uint32                               // rises when the frame is recycled
	unreleased int                                  // messages
	released   [packSize / recordHeader / 64]uint64 // a bit for each place where a message can start

	// Set when it is posted.
	marks   marks
	refusal error // why it has no buffer
}

const (
	// A lane's queue has from leastSpares to mostSpares frames of one page ready,
	// which it posts by itself. Any other frame gets a buffer when its size is known.
	leastSpares = 8
	mostSpares  = window / page
)

// frameStore holds a lane's frames. The worker's lock guards it.
type frameStore struct {
	mu      *wait.Mutex
	queue   *engine.Queue // nil once closed
	buffers *recycle.Pool
	all     []*frame // by the slot's ID
	empty   *frame   // those without a buffer
	spares  int
}

func (s *frameStore) open(w *engine.Worker, buffers *recycle.Pool, collect func(), fail func(error)) (err error) {
	s.mu, s.buffers = w.Mutex(), buffers
	s.queue, err = w.NewQueue(0, 0, true, engine.Owner{Collect: collect, Traffic: func() {}, Loss: fail, Close: s.close})
	if err != nil {
		return err
	}
	s.queue.FreeMemory = buffers.Put
	s.queue.Accept(0, page)
	return s.stock()
}

func (s *frameStore) nextFilled() *frame {
	slot := s.queue.NextDone()
	if slot == nil {
		return nil
	}
	f := s.all[slot.ID()]
	if len(f.mem) == page {
		s.spares--
	}
	return f
}

// stock makes leastSpares frames ready.
func (s *frameStore) stock() error {
	for s.spares < leastSpares {
		f, err := s.newFrame()
		if err != nil {
			return err
		}
		mem, err := s.buffers.Get(page)
		if err != nil {
			f.recycle()
			return err
		}
		s.furnish(f, mem)
		s.queue.Push(f.slot)
	}
	return nil
}

// newFrame's result has no buffer.
func (s *frameStore) newFrame() (*frame, error) {
	f := s.empty
	if f == nil {
		slot := s.queue.NewSlot(len(s.all))
		if slot == nil {
			return nil, fmt.Errorf("link: receive: %w: check free memory and ulimit -v", ucx.NoMemory)
		}
		f = &frame{store: s, slot: slot}
		s.all = append(s.all, f)
	}
	s.empty, f.mem = f.next, nil
	f.slot.SetMemory(nil)
	return f, nil
}

// newPack gives an empty pack of at least this size, for its caller to fill.
func (s *frameStore) newPack(size int) (*frame, error) {
	f, err := s.newFrame()
	if err != nil {
		return nil, err
	}
	if f.mem, err = s.buffers.Get(max(size, page)); err != nil {
		f.recycle()
		return nil, err
	}
	f.slot.SetMemory(f.mem)
	f.kind, f.data, f.held, f.unreleased = kindPack, f.mem, 0, 0
	return f, nil
}

func (s *frameStore) furnish(f *frame, mem []byte) {
	f.mem = mem
	f.slot.SetMemory(mem)
	if len(mem) == page {
		s.spares++
	}
}

// recycle ends the frame's Messages. It works after the lane has closed, too.
func (f *frame) recycle() {
	s := f.store
	f.gen++
	if len(f.mem) == page && s.spares < mostSpares && s.queue != nil {
		s.spares++
		s.queue.Offer(f.slot)
		return
	}
	if f.mem != nil {
		s.buffers.Put(f.mem)
	}
	if s.queue == nil {
		f.slot.Destroy()
	} else {
		f.next, s.empty = s.empty, f
	}
}

func (s *frameStore) close() {
	for slot := s.queue.NextSpare(); slot != nil; slot = s.queue.NextSpare() {
		s.buffers.Put(slot.Memory())
		slot.Destroy()
	}
	for f := s.empty; f != nil; f = f.next {
		f.slot.Destroy()
	}
	s.queue.Close()
	s.queue, s.all, s.empty = nil, nil, nil
}
