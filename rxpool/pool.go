package rxpool

import (
	"fmt"
	"math"
	"time"

	"github.com/ucxrx/ucxrx/internal/recvq"
	"github.com/ucxrx/ucxrx/ucp"
)

// Pool receives the messages of one worker that match its filter.
type Pool struct {
	cfg Config
	q   recvq.Queue
	mu  *recvq.Mutex // the worker's; guards all below

	state     state
	completed fifo
	stats     Stats
	trouble   error // for the next receive that finds no message

	descriptors          []*descriptor // by id
	freeIDs              []int
	inUse                int // descriptors that are neither stuck nor shelved
	offerSize            int // a released descriptor of this size is offered again; 0: none is
	windowFrom, windowTo int // the message sizes that suit the queue's window
	withdrawn            []*descriptor
	takeBack             func(id int)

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

var errClosed = fmt.Errorf("rxpool: pool is closed: %w", ucp.ErrClosed)

// New starts a pool on w. It takes messages that are already waiting, too.
func New(w *ucp.Worker, cfg Config) (*Pool, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &Pool{cfg: cfg}
	p.takeBack = func(id int) { p.withdrawn = append(p.withdrawn, p.descriptors[id]) }
	p.q, err = recvq.Open(w, recvq.Config{
		Tag: uint64(cfg.Filter.Tag), Mask: uint64(cfg.Filter.Mask), Sized: cfg.Mode == Probe,
	}, (*owner)(p))
	if err != nil {
		return nil, fmt.Errorf("rxpool: %w", err)
	}
	p.mu = p.q.Mutex()
	defer p.mu.Unlock()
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
	if p.replenish(); p.trouble != nil {
		p.shut()
		return nil, p.trouble
	}
	p.q.Poll()
	return p, nil
}

// owner is the Pool as its queue sees it.
type owner Pool

func (o *owner) Harvest(id int, seq, tag uint64, size int, err error) {
	p := (*Pool)(o)
	d := p.descriptors[id]
	d.tag, d.size, d.seq, d.used = ucp.Tag(tag), size, seq, true
	written := min(size, len(d.mem))
	if written > d.touched {
		p.touch(d, written)
	}
	p.recent = max(p.recent, written)
	if d.stuck {
		p.unstick(d)
	}
	if p.completed.push(d); p.cfg.Ordered {
		p.completed.sortLast()
	}
	p.stats.PeakQueued = max(p.stats.PeakQueued, p.completed.n)
	if written < p.windowFrom || written > p.windowTo {
		p.setWindow(written)
	}
	if p.watched && p.receiving == 0 {
		p.signal()
	}
	if err != nil {
		if d.err = err; p.outgrown(d) {
			p.stopForGrowth()
		}
	}
}

func (o *owner) Unfit(size int) { (*Pool)(o).unfit(size) }
func (o *owner) Stirred()       { (*Pool)(o).schedule() }
func (o *owner) Shut()          { (*Pool)(o).shut() }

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
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shut()
	return nil
}

func (p *Pool) shut() {
	if p.state == closed {
		return
	}
	p.stop(closed)
	p.timer.Stop()
	arriving, _ := p.q.Posted()
	p.stats.Dropped += uint64(arriving + p.stats.Stuck + p.completed.n)
	for p.completed.n > 0 {
		p.recycle(p.completed.pop())
	}
	p.q.Close()
	p.signal()
}
