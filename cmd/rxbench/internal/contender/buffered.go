package contender

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

const bufioSize = 64 << 10

// buffered is what a Go program would write in link's place: a blocking socket with bufio both
// ways, which any goroutine may send on. A message has a header, with its size and its caller.
type buffered struct {
	*socket
	header [8]byte

	senders   atomic.Int32 // that have the lock or wait for it; the last flushes for all
	mu        sync.Mutex
	writer    *bufio.Writer
	outHeader [8]byte

	callers *callers // nil if Run's own goroutine calls
	seats   chan uint32
	replies []chan struct{} // by seat
	failed  chan struct{}   // closed when the reader of replies has
}

func openBuffered(ctx context.Context, s harness.Setup) (harness.End, error) {
	plain, err := newSocket(ctx, s)
	b := &buffered{socket: plain}
	if err == nil && s.Leader && s.Callers > 0 {
		b.callers = startCallers(s.Callers, b.call)
		b.seats, b.failed = make(chan uint32, s.Callers), make(chan struct{})
		for seat := range uint32(s.Callers) {
			b.seats <- seat
			b.replies = append(b.replies, make(chan struct{}, 1))
		}
	}
	return b, err
}

func (b *buffered) Connect(addresses [][]byte) error {
	if err := b.socket.Connect(addresses); err != nil {
		return err
	}
	b.reader, b.writer = bufio.NewReaderSize(b.conn, bufioSize), bufio.NewWriterSize(b.conn, bufioSize)
	if b.callers != nil {
		go b.readReplies()
	}
	return nil
}

func (b *buffered) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	return runCounted(p, m, func(role harness.Role, n int64) (err error) {
		if b.callers != nil {
			return b.callers.call(n)
		}
		for ; n > 0 && err == nil; n-- {
			err = b.step(role, n == 1)
		}
		return err
	})
}

func (b *buffered) step(role harness.Role, last bool) error {
	if role.SendsFirst() {
		if err := b.write(0, role == harness.Ping || last); err != nil || role == harness.Pour {
			return err
		}
	}
	seat, err := b.read()
	if err != nil || role != harness.Pong {
		return err
	}
	return b.write(seat, b.reader.Buffered() == 0 || last)
}

// write leaves an error in the writer, which gives it again.
func (b *buffered) write(seat uint32, flush bool) error {
	b.senders.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	binary.LittleEndian.PutUint64(b.outHeader[:], uint64(seat)<<32|uint64(len(b.out)))
	_, _ = b.writer.Write(b.outHeader[:])
	_, err := b.writer.Write(b.out)
	if b.senders.Add(-1) == 0 && flush {
		return b.writer.Flush()
	}
	return err
}

func (b *buffered) read() (seat uint32, err error) {
	if _, err = io.ReadFull(b.reader, b.header[:]); err != nil {
		return 0, err
	}
	header := binary.LittleEndian.Uint64(b.header[:])
	if size := int(uint32(header)); size != len(b.in) {
		return 0, wrongSize(len(b.in), size)
	}
	_, err = io.ReadFull(b.reader, b.in)
	return uint32(header >> 32), err
}

func (b *buffered) call(n int64) error {
	seat := <-b.seats
	defer func() { b.seats <- seat }()
	for range n {
		if err := b.write(seat, true); err != nil {
			return err
		}
		select {
		case <-b.replies[seat]:
		case <-b.failed:
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}

func (b *buffered) readReplies() {
	defer close(b.failed)
	for seat, err := b.read(); err == nil; seat, err = b.read() {
		b.replies[seat] <- struct{}{}
	}
}

func (b *buffered) Close() error {
	if b.callers != nil {
		b.callers.stop()
	}
	return b.socket.Close()
}
