// Package evloop is the service loop: one goroutine that runs handlers for
// ready file descriptors, and tasks posted from other goroutines.
//
// Its epoll set is parked in Go's netpoller, so an idle loop holds no thread.
// Handlers and tasks run one at a time, there or in Help, and must not block.
package evloop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Events is a set of interests, or of conditions that are ready.
type Events uint32

// A hang-up or an error is reported as both Read and Write, whatever the interest.
const (
	Read  Events = unix.EPOLLIN
	Write Events = unix.EPOLLOUT
	// OneShot silences a watch after one report, until Modify.
	OneShot Events = unix.EPOLLONESHOT
	// Edge reports only what is new since the last report.
	Edge Events = unix.EPOLLET
)

// wakeID marks the eventfd in the epoll set. Watches count from 1.
const wakeID = 0

// Loop is safe for use by any goroutine.
type Loop struct {
	epoll   *os.File
	epollFD int
	wakeFD  int
	stopped chan struct{}
	once    sync.Once

	mu      sync.Mutex
	closed  bool
	tasks   []func()
	watches map[int32]*Watch // by id, since a descriptor's number is reused at once
	lastID  int32

	// turn is held while handlers and tasks run. It is taken before mu, and guards closed too.
	turn    sync.Mutex
	running []func()
	ready   [64]unix.EpollEvent
}

// Watch is one descriptor in a Loop.
type Watch struct {
	loop      *Loop
	fd        int
	id        int32
	handler   func(Events)
	suspended bool
}

// New starts a loop.
func New() (*Loop, error) {
	epollFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create epoll set: %w", err)
	}
	wakeFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create eventfd: %w", err), unix.Close(epollFD))
	}
	// os.NewFile hands a descriptor to the netpoller only if it is non-blocking.
	err = errors.Join(unix.SetNonblock(epollFD, true),
		unix.EpollCtl(epollFD, unix.EPOLL_CTL_ADD, wakeFD, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: wakeID}))
	l := &Loop{
		epoll:   os.NewFile(uintptr(epollFD), "evloop"),
		epollFD: epollFD,
		wakeFD:  wakeFD,
		stopped: make(chan struct{}),
		watches: make(map[int32]*Watch),
	}
	conn, connErr := l.epoll.SyscallConn()
	if err = errors.Join(err, connErr); err != nil {
		return nil, errors.Join(fmt.Errorf("set up epoll set: %w", err), l.epoll.Close(), unix.Close(wakeFD))
	}
	go func() {
		defer close(l.stopped)
		// Working inside the callback leaves no gap in which the netpoller's edge is missed.
		_ = conn.Read(func(uintptr) bool { return l.dispatch() })
	}()
	return l, nil
}

// dispatch runs handlers until nothing is ready, and reports whether the loop is done.
func (l *Loop) dispatch() (done bool) {
	for ran := true; ran && !done; {
		l.turn.Lock()
		ran, done = l.runReady()
		l.turn.Unlock()
	}
	return done
}

// Help takes one turn of the loop's, unless that is at work, and reports whether anything has
// run. It is for a goroutine that polls: while all of Go's threads are busy, the loop is
// woken only every 10 ms. The caller must hold no lock that a handler takes.
func (l *Loop) Help() (ran bool) {
	if !l.turn.TryLock() {
		return false
	}
	defer l.turn.Unlock()
	if !l.closed {
		ran, _ = l.runReady()
	}
	return ran
}

func (l *Loop) runReady() (ran, done bool) {
	// This never blocks, so it need not tell Go's scheduler, whose monitor thread would wake up.
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(l.epollFD), uintptr(unsafe.Pointer(&l.ready[0])), uintptr(len(l.ready)), 0, 0, 0)
	if errno != 0 {
		return errno == unix.EINTR, false
	}
	for _, e := range l.ready[:n] {
		if e.Fd != wakeID {
			l.handle(e)
		} else if l.runTasks() {
			return true, true
		}
	}
	return n > 0, false
}

func (l *Loop) handle(e unix.EpollEvent) {
	l.mu.Lock()
	w := l.watches[e.Fd]
	l.mu.Unlock()
	if w == nil {
		return // removed since epoll reported it
	}
	ready := Events(e.Events) & (Read | Write)
	if e.Events&(unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		ready = Read | Write
	}
	w.handler(ready)
}

func (l *Loop) runTasks() (closed bool) {
	var count [8]byte
	_, _ = unix.Read(l.wakeFD, count[:]) // can only fail when already drained
	l.mu.Lock()
	l.tasks, l.running = l.running[:0], l.tasks
	closed = l.closed
	l.mu.Unlock()
	for _, task := range l.running {
		task()
	}
	clear(l.running)
	return closed
}

// Post queues task to run on the loop, and reports false if the loop is closed.
// Callers bound the queue: each keeps at most one task of a kind in it.
func (l *Loop) Post(task func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	if len(l.tasks) == 0 {
		l.wake()
	}
	l.tasks = append(l.tasks, task)
	return true
}

func (l *Loop) wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(l.wakeFD, one[:]) // can only fail when already signalled
}

// Add runs handler on the loop whenever fd is ready. The caller keeps fd open
// until it has removed the watch.
func (l *Loop) Add(fd int, interest Events, handler func(Events)) (*Watch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	for l.lastID == wakeID || l.watches[l.lastID] != nil {
		l.lastID++
	}
	w := &Watch{loop: l, fd: fd, id: l.lastID, handler: handler}
	if err := w.control(unix.EPOLL_CTL_ADD, interest); err != nil {
		return nil, fmt.Errorf("watch descriptor %d: %w", fd, err)
	}
	l.watches[w.id] = w
	return w, nil
}

// control needs the loop's mutex, which keeps the epoll descriptor open.
func (w *Watch) control(op int, interest Events) error {
	if w.loop.closed {
		return net.ErrClosed
	}
	return unix.EpollCtl(w.loop.epollFD, op, w.fd, &unix.EpollEvent{Events: uint32(interest), Fd: w.id})
}

// Modify replaces the interest, and revives a one-shot watch.
func (w *Watch) Modify(interest Events) error {
	w.loop.mu.Lock()
	defer w.loop.mu.Unlock()
	if w.loop.watches[w.id] != w {
		return net.ErrClosed
	}
	if !w.suspended {
		return w.control(unix.EPOLL_CTL_MOD, interest)
	}
	err := w.control(unix.EPOLL_CTL_ADD, interest)
	w.suspended = err != nil
	return err
}

// Suspend takes the descriptor out of the epoll set until Modify. Even a silent
// watch costs whoever makes the descriptor ready.
func (w *Watch) Suspend() {
	w.loop.mu.Lock()
	defer w.loop.mu.Unlock()
	if w.loop.watches[w.id] == w && !w.suspended {
		w.suspended = w.control(unix.EPOLL_CTL_DEL, 0) == nil
	}
}

// Remove ends the watch; the descriptor may be closed as soon as it returns.
// The returned channel is closed once the handler is not running and never
// will again. A handler may call Remove, but must not wait for the channel.
func (w *Watch) Remove() <-chan struct{} {
	l := w.loop
	l.mu.Lock()
	if l.watches[w.id] == w {
		delete(l.watches, w.id)
		_ = w.control(unix.EPOLL_CTL_DEL, 0) // a closed loop watches nothing
	}
	l.mu.Unlock()
	removed := make(chan struct{})
	if !l.Post(func() { close(removed) }) {
		return l.stopped
	}
	return removed
}

// Close runs the tasks already posted and stops the loop. It must not be
// called from a handler or a task.
func (l *Loop) Close() (err error) {
	l.once.Do(func() {
		l.turn.Lock()
		l.mu.Lock()
		l.closed = true
		l.wake()
		l.mu.Unlock()
		l.turn.Unlock()
		<-l.stopped
		err = errors.Join(l.epoll.Close(), unix.Close(l.wakeFD))
	})
	return err
}
