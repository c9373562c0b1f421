package socket

import (
	"fmt"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

const (
	// mostAtOnce bytes are moved each way before the lock and the loop go to others.
	mostAtOnce = 512 << 10
	// Replies share a write only if they come this soon after their calls. Slower
	// handlers would gain little, and keep each other's callers waiting.
	quickReply = 50 * time.Microsecond
)

// polled drives a socket that never blocks, under the connection's lock. Either the node's
// loop watches it, or goroutines that wait poll it (waiter_linux.go). Being watched as
// well would wake a thread for each message.
type polled struct {
	*Conn
	fd     *descriptor
	stream stream // fd, or TLS above it
	spans  [][]byte
	full   bool // it has bytes to write, and waits until the socket takes more

	watch    *evloop.Watch
	interest evloop.Events // zero while the loop does not watch
	resuming bool          // resume is in the loop's queue
	resume   func()
	takeover reminder // to have it watched again
	holding  reminder // to write what is held back

	unanswered int           // how many of the calls that came in one read have no reply yet
	calledAt   time.Duration // when that read was
	waiters
}

// stream moves bytes without waiting.
type stream interface {
	// read fills spans in order, and gives 0 if nothing has come.
	read(spans [][]byte) (int, error)
	// write takes the first n bytes, and reports whether the socket is full.
	write(spans [][]byte) (n int, full bool, err error)
	// These report bytes that the stream holds, and the kernel does not know of.
	unread() bool
	unwritten() bool
	// inMidRecord reports bytes that cannot be read until more have come.
	inMidRecord() bool
	close()
}

func newPolled(c *Conn, socket net.Conn) (*polled, error) {
	fd, stream, err := takeOver(socket, c.network.Buffers)
	if err != nil {
		return nil, err
	}
	seats.recount()
	w := &c.network.watcher
	p := &polled{Conn: c, fd: fd, stream: stream}
	p.spinner = wait.NewSpinner(c.network.Spin)
	p.takeover = reminder{alarm: &w.takeovers, conn: c, run: p.park}
	p.holding = reminder{alarm: &w.holds, conn: c, run: c.Flush}
	p.resume = p.onResume
	return p, nil
}

func (p *polled) start() (err error) {
	p.interest = evloop.Read
	if p.watch, err = p.network.watcher.loop.Add(p.fd.number, p.interest, p.onReady); err == nil {
		p.park()
	}
	return err
}

func (p *polled) onReady(ready evloop.Events) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.serve(ready)
}

func (p *polled) onResume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resuming = false
	p.serve(0)
}

// serve is the loop's turn, unless a waiter has taken the socket meanwhile.
func (p *polled) serve(ready evloop.Events) {
	if p.stopped || p.interest == 0 {
		return
	}
	if p.move(ready) {
		p.spinner.AfterSleep(wait.Now())
	}
	p.park()
}

// park hands the socket to the loop, unless a goroutine is polling it.
func (p *polled) park() {
	if p.stopped || p.polling {
		return
	}
	if p.over {
		p.unwatch()
		return
	}
	p.in.rest()
	if p.takeover.due != 0 {
		p.takeover.cancel()
	}
	if wanted := p.wanted(); wanted != p.interest {
		p.interest = wanted
		if err := p.watch.Modify(wanted); err != nil {
			p.failSoon(fmt.Errorf("link: watch the socket: %w", err))
		}
	}
	if p.stream.unread() && !p.resuming {
		p.resuming = p.network.watcher.loop.Post(p.resume)
	}
}

func (p *polled) wanted() evloop.Events {
	if p.full {
		return evloop.Read | evloop.Write
	}
	return evloop.Read
}

func (p *polled) unwatch() {
	if p.interest != 0 {
		p.interest = 0
		p.watch.Suspend()
	}
}

// move writes and reads as far as the socket is ready, and reports whether it has moved anything.
func (p *polled) move(ready evloop.Events) (moved bool) {
	if p.full && ready&evloop.Write != 0 {
		p.full, moved = false, true
		p.send()
		p.drained()
	}
	p.fd.readable = ready&evloop.Read != 0
	if p.read(mostAtOnce) {
		moved = true
		p.send()
	}
	return moved
}

// read stops after about most bytes, or once it has brought something for the program.
func (p *polled) read(most int) (moved bool) {
	for steps := p.in.steps; most > 0 && p.in.steps == steps && !p.stopped && (p.fd.readable || p.stream.unread()); {
		n := p.readOnce()
		if n == 0 {
			break
		}
		moved, most = true, most-n
	}
	return moved
}

func (p *polled) readOnce() (n int) {
	var err error
	if p.spans, err = p.room(p.spans[:0]); err != nil {
		p.fail(err)
		return 0
	}
	n, err = p.stream.read(p.spans)
	clear(p.spans)
	if n > 0 {
		p.took(n)
		p.unanswered = p.in.calls
		if p.unanswered > 1 {
			p.calledAt = wait.Now()
		}
	}
	p.in.inMidRecord = p.stream.inMidRecord()
	if p.in.inMidRecord {
		p.startGuard()
	}
	if err != nil {
		p.ended(err)
	}
	return n
}

func (p *polled) settle() {
	const mostInKernel = 16 << 20
	for end := p.in.bytes + mostInKernel; p.in.bytes < end; {
		p.fd.readable = true
		if !p.read(mostAtOnce) {
			return
		}
	}
}

// hold joins writes, each of which costs as much as hundreds of small frames.
func (p *polled) hold(h wire.Header, size int) (held bool) {
	switch {
	case size > carrier.Packable:
	case h.Kind() == wire.Call: // others are about to call too, and the last to wake up writes for all
		return p.sleepers.Waking() > 0
	case h.Kind() == wire.Reply:
		p.unanswered--
		held = p.unanswered > 0 && wait.Now()-p.calledAt < quickReply
	case h.Kind().IsPlain():
		held = p.burst.On || p.burst.Count(carrier.PaceOverNetwork)
	}
	if held {
		if now := wait.Now(); p.holding.due == 0 || p.holding.isNear(now) && p.isFirstOrLast(size) {
			p.holding.set(now)
		}
	}
	return held
}

// isFirstOrLast reports that no frame but the latest would wait longer if the reminder were put off.
func (p *polled) isFirstOrLast(size int) bool {
	return p.out.size() == wire.Length(size) || p.out.size() >= joinSize
}

func (p *polled) write() {
	for left := mostAtOnce; !p.full && (p.out.size() > 0 || p.stream.unwritten()); {
		p.spans = p.out.front(p.spans[:0], left)
		n, full, err := p.stream.write(p.spans)
		clear(p.spans)
		if err != nil {
			p.writeFailed(err)
			return
		}
		p.out.advance(n)
		p.startGuard()
		left -= n
		p.full = full || left == 0 && p.out.size() > 0
		if p.full && p.interest != 0 {
			p.park() // now also to write
		}
	}
}

func (p *polled) written() bool { return !p.stream.unwritten() }

func (p *polled) control(f func(fd int)) { f(p.fd.number) }

func (p *polled) stop() {
	p.takeover.cancel()
	p.holding.cancel()
	if p.watch != nil {
		p.watch.Remove()
	}
}

func (p *polled) close(last [][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(last) > 0 {
		_, _, _ = p.stream.write(last) // a courtesy, which may find the socket broken
	}
	p.stream.close()
}
