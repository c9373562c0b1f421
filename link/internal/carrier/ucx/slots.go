package ucx

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	native "github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

// slot is a block, and the receive that can fill it.
type slot struct {
	carrier.Block
	all     *slots
	receive *native.Op
	ready   bool  // the queue has it, for any pack that fits a page
	awaits  *Conn // whose larger pack it is posted for, or nil
	refusal error // why it was posted without memory
}

// A lane's queue has from leastReady to mostReady slots of one page, which it posts
// by itself. Any other slot gets its memory when the size of its pack is known.
const (
	leastReady = 8
	mostReady  = 64
	// postedAhead of them spare a lone message the detour through UCX's own queue.
	postedAhead = 4
)

// slots is those of a lane. The worker's lock guards it.
type slots struct {
	mu      *wait.Mutex
	queue   *engine.Queue // nil once closed
	buffers *recycle.Pool
	byID    []*slot
	empty   []*slot // those without memory
	ready   int
}

func (all *slots) open(w *engine.Worker, buffers *recycle.Pool, collect func(), fail func(error)) (err error) {
	all.mu, all.buffers = w.Mutex(), buffers
	all.queue, err = w.NewQueue(0, 0, true, engine.Owner{Collect: collect, Traffic: func() {}, Loss: fail, Close: all.close})
	if err != nil {
		return err
	}
	all.queue.FreeMemory = buffers.Put
	all.queue.Accept(0, recycle.Page)
	all.queue.SetWindow(postedAhead)
	all.queue.SetAheadMask(whatMask)
	return all.stock()
}

// nextFilled's result has one user.
func (all *slots) nextFilled() *slot {
	receive := all.queue.NextDone()
	if receive == nil {
		return nil
	}
	s := all.byID[receive.ID()]
	if s.ready {
		s.ready = false
		all.ready--
	}
	s.Keep(1)
	return s
}

func (all *slots) stock() error {
	for all.ready < leastReady {
		s, err := all.get(recycle.Page)
		if err != nil {
			return err
		}
		s.recycle()
	}
	return nil
}

// get gives a slot with memory of at least this size.
func (all *slots) get(size int) (*slot, error) {
	mem, err := all.buffers.Get(size)
	if err != nil {
		return nil, fmt.Errorf("link: receive: %w", err)
	}
	s, err := all.wrap(mem)
	if err != nil {
		all.buffers.Put(mem)
	}
	return s, err
}

// wrap takes nil for a slot that discards its message.
func (all *slots) wrap(mem []byte) (*slot, error) {
	if len(all.empty) == 0 {
		s := &slot{all: all, receive: all.queue.NewSlot(len(all.byID))}
		if s.receive == nil {
			return nil, fmt.Errorf("link: receive: %w: check free memory and ulimit -v", native.NoMemory)
		}
		s.Mutex, s.Recycle = all.mu, s.recycle
		all.byID, all.empty = append(all.byID, s), append(all.empty, s)
	}
	s := all.empty[len(all.empty)-1]
	all.empty = all.empty[:len(all.empty)-1]
	s.Mem, s.Len, s.refusal = mem, 0, nil
	s.receive.SetMemory(mem)
	return s, nil
}

// recycle works after the lane has closed, too.
func (s *slot) recycle() {
	all := s.all
	if len(s.Mem) == recycle.Page && all.ready < mostReady && all.queue != nil {
		s.ready = true
		all.ready++
		all.queue.Offer(s.receive)
		return
	}
	if s.Mem != nil {
		all.buffers.Put(s.Mem)
	}
	if all.queue == nil {
		s.receive.Destroy()
	} else {
		all.empty = append(all.empty, s)
	}
}

func (all *slots) close() {
	queue := all.queue
	all.queue = nil
	queue.Withdraw()
	for receive := queue.NextSpare(); receive != nil; receive = queue.NextSpare() {
		all.byID[receive.ID()].recycle()
	}
	for _, s := range all.empty {
		s.receive.Destroy()
	}
	queue.Close()
	all.byID, all.empty = nil, nil
}
