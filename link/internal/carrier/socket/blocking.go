package socket

import (
	"context"
	"net"
	"sync"
	"syscall"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// idleRead is what a connection reads into between frames, which may be for days.
const idleRead = 4 << 10

// blocking drives any net.Conn. One goroutine reads it, and another writes while there
// is something to write. Both use buffers of their own, so that neither has the
// program's memory while it blocks. Frames that come during a write share the next.
type blocking struct {
	*Conn
	socket         net.Conn
	raw            syscall.RawConn // beneath it, or nil
	reader, writer sync.WaitGroup
	writing        bool
	writeAll       func() // made once, as each go statement would allocate it
	spans          [][]byte
}

func newBlocking(c *Conn, socket net.Conn) *blocking {
	b := &blocking{Conn: c, socket: socket}
	b.writeAll = b.runWriter
	if plain, ok := carrier.SocketOf(socket).(syscall.Conn); ok {
		b.raw, _ = plain.SyscallConn() // nil if it has no descriptor
	}
	return b
}

func (b *blocking) start() error {
	b.reader.Add(1)
	go b.runReader()
	return nil
}

func (b *blocking) runReader() {
	defer b.reader.Done()
	small := make([]byte, idleRead)
	for open, more := true, false; open; {
		if !more {
			open, more = b.read(small)
		} else if large, err := b.network.Buffers.Get(bufferSize); err == nil {
			open, more = b.read(large)
			b.network.Buffers.Put(large)
		} else {
			more = false
		}
	}
}

// read reports whether the connection goes on, and whether more bytes must be on their way.
func (b *blocking) read(buffer []byte) (open, more bool) {
	n, err := b.socket.Read(buffer)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.feed(buffer[:n])
	b.in.rest()
	b.send()
	if err != nil {
		b.ended(err)
	}
	return err == nil && !b.stopped, b.in.inMidFrame()
}

func (b *blocking) feed(p []byte) {
	for len(p) > 0 && !b.stopped {
		var err error
		if b.spans, err = b.room(b.spans[:0]); err != nil {
			b.fail(err)
			return
		}
		n := iov.Scatter(b.spans, p)
		clear(b.spans)
		b.took(n)
		p = p[n:]
	}
}

func (b *blocking) hold(wire.Header, int) bool { return false }

func (b *blocking) write() {
	if !b.writing && b.out.size() > 0 {
		b.writing = true
		b.writer.Add(1)
		go b.writeAll()
	}
}

func (b *blocking) runWriter() {
	defer b.writer.Done()
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.out.size() > 0 && b.broken == nil {
		b.writeFront()
	}
	b.writing = false
	b.finished.WakeAll()
}

// writeFront drops the lock while it writes.
func (b *blocking) writeFront() {
	buffer, err := b.network.Buffers.Get(min(b.out.size(), bufferSize))
	if err != nil {
		b.out.shortage = err
		b.send()
		return
	}
	defer b.network.Buffers.Put(buffer)
	b.spans = b.out.front(b.spans[:0], len(buffer))
	n := iov.Gather(buffer, b.spans)
	clear(b.spans)
	b.out.advance(n)
	b.drained()
	b.startGuard()
	b.mu.Unlock()
	_, err = b.socket.Write(buffer[:n])
	b.mu.Lock()
	if err != nil {
		b.writeFailed(err)
	}
}

func (b *blocking) written() bool { return !b.writing }

// settle has nothing to do, since the reader's goroutine takes whatever arrives.
func (b *blocking) settle() {}

func (b *blocking) wait(ctx context.Context, list *wait.List) error {
	return b.sleepers.Sleep(ctx, &b.mu, list)
}

// turn leaves the group, since there is nothing to poll.
func (b *blocking) turn(int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.network.Group.Exit(&b.member)
}

func (b *blocking) control(f func(fd int)) {
	if b.raw != nil {
		_ = b.raw.Control(func(fd uintptr) { f(int(fd)) }) // the reader finds a closed socket
	}
}

// stop leaves it to close to end the goroutines.
func (b *blocking) stop() {}

func (b *blocking) close(last [][]byte) {
	carrier.CloseAfter(b.socket, func() {
		b.writer.Wait() // for a write that is under way, which may yet fail half way
		b.mu.Lock()
		cutShort := b.cutShort
		b.mu.Unlock()
		if !cutShort {
			_, _ = (*net.Buffers)(&last).WriteTo(b.socket)
		}
	})
	b.reader.Wait()
}
