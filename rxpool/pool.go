package rxpool

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/ucp"
)

// Pool receives the messages of one worker that match its filter.
type Pool struct {
	cfg Config
	q   *engine.Queue
	mu  *wait.Mutex // the worker's; guards all below

	state        state
	completed    fifo
	stats        Stats
	pendingError error // for the next receive that finds no message
	lossError    error // the same, but never withdrawn

	descriptors          []*descriptor // by id
	freeIDs              []int
	inUse                int // descriptors that are neither stuck nor shelved
	offerSize            int // a released descriptor of this size is offered again; 0: none is
	windowFrom, windowTo int // the message sizes that suit the queue's window
	withdrawn            []*descriptor

	growing int // Grow: truncations whose LostError nobody has received yet
	shelves
	readiness
	upkeep
}

type state uint8

const (
	running state = iota
	draining
	closed
)

// New starts a pool on w. It takes messages that are already waiting, too.
func New(w *ucp.Worker, cfg Config) (*Pool, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	if w == nil {
		return nil, errors.New("rxpool: worker is nil: get one from Context.NewWorker")
	}
	worker := (*engine.Worker)(w)
	p := &Pool{cfg: cfg, mu: worker.Mutex()}
	p.mu.Lock()
	defer p.mu.Unlock()
	owner := engine.Owner{Collect: p.collect, Traffic: p.schedule, Loss: p.noteLoss, Close: p.closeLocked}
	p.q, err = worker.NewQueue(uint64(cfg.Filter.Tag), uint64(cfg.Filter.Mask), cfg.Mode == Probe, owner)
	if err != nil {
		return nil, fmt.Errorf("rxpool: %w", err)
	}
	p.lossError = p.q.TakeLoss()
	p.timer = time.AfterFunc(time.Hour, p.tend)
	p.timer.Stop()

	switch cfg.Mode {
	case Reserve:
		p.stats.BufferSize = cfg.MaxSize
	case Grow:
		p.stats.BufferSize = cfg.InitialSize
	case Probe:
		p.windowTo = math.MaxInt
		return p, nil
	}
	p.setWindow(0)
	p.replenish()
	if p.pendingError == nil {
		p.noteShortage(engine.MemoryIsLeft())
	}
	if p.pendingError != nil {
		p.closeLocked()
		return nil, p.pendingError
	}
	p.q.Poll()
	return p, nil
}

// Drain stops taking messages. Those already matched are still delivered, and
// then receives return io.EOF. Later messages wait in the worker, for another
// pool.
func (p *Pool) Drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == running {
		p.stop(draining)
		p.q.Stop()
		p.alert()
	}
}

// stop frees every descriptor that has no message.
func (p *Pool) stop(next state) {
	p.state, p.offerSize = next, 0
	for _, d := range p.withdraw() {
		p.recycle(d)
	}
	p.evict(p.stats.ReservedBytes)
}

// Close wakes every waiter with ucp.ErrClosed and frees the buffers. Held
// messages stay valid until their Release. Messages that were matched and not
// yet received are dropped, and counted in Stats; Drain first to get them.
func (p *Pool) Close() error {
	if p.mu == nil {
		return errors.New("rxpool: the Pool is a zero value: get one from rxpool.New")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeLocked()
	return nil
}

func (p *Pool) closeLocked() {
	if p.state == closed {
		return
	}
	p.stop(closed)
	p.timer.Stop()
	p.stats.Overflow = p.q.Overflow()
	p.stats.Dropped += uint64(p.q.Posted() + p.stats.Stuck + p.completed.n)
	for p.completed.n > 0 {
		p.recycle(p.completed.pop())
	}
	p.q.Close()
	p.signal()
}
