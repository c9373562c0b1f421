//go:build go1.25

package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// These tests have a fake clock wherever a write blocks, so a busy machine cannot use up GraceTime.

var (
	reply = frame(wire.Reply, 1, 100)
	abort = frame(wire.Abort, 0, 0)
)

func open(t *testing.T, socket net.Conn) *Conn {
	network := &Network{Group: new(wait.Group), Buffers: newPool(t), StallTime: time.Hour}
	t.Cleanup(func() { require.NoError(t, network.Close()) })
	c, err := network.Open(socket, nil)
	require.NoError(t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Start(carrier.Sink{Drained: func() {}})
	return c
}

// queueReply leaves it unwritten. It needs the lock.
func queueReply(c *Conn) {
	payload, _ := c.Begin(wire.Peek(reply))
	copy(payload, reply[wire.WordSize:])
}

// blockOnReply returns once the writer waits for the other end of a pipe.
func blockOnReply(c *Conn) {
	c.mu.Lock()
	queueReply(c)
	c.Flush()
	c.mu.Unlock()
	synctest.Wait()
}

// failAfterReply ends c just after one more reply.
func failAfterReply(c *Conn) {
	c.mu.Lock()
	queueReply(c)
	c.Stop()
	c.mu.Unlock()
	c.Close(errors.New(""))
}

// heard is all that reaches the other end while end runs.
func heard(t *testing.T, far net.Conn, end func()) []byte {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		end()
	}()
	all, err := io.ReadAll(far)
	require.NoError(t, err)
	<-ended
	return all
}

func openPolled(t *testing.T) (c *Conn, far net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	near, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	far, err = l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = far.Close() })
	return open(t, near), far
}

func TestCloseWritesWhatWasSentToAPolledSocket(t *testing.T) {
	c, far := openPolled(t)
	require.Equal(t, slices.Concat(reply, abort), heard(t, far, func() { failAfterReply(c) }))
}

func TestCloseWritesNothingAfterAGap(t *testing.T) {
	c, far := openPolled(t)
	c.mu.Lock()
	queueReply(c)
	c.dropUnsent()
	c.mu.Unlock()
	require.Empty(t, heard(t, far, func() { failAfterReply(c) }))
}

func TestCloseWritesWhatWasSentToABlockingSocket(t *testing.T) {
	for underWay := range 2 {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			c := open(t, near)
			for range underWay {
				blockOnReply(c)
			}
			want := slices.Concat(slices.Repeat(reply, underWay+1), abort)
			require.Equal(t, want, heard(t, far, func() { failAfterReply(c) }))
		})
	}
}

func TestCloseGivesUpOnAPeerThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		c, start := open(t, near), time.Now()
		blockOnReply(c)
		failAfterReply(c)
		require.Equal(t, carrier.GraceTime, time.Since(start))
	})
}

// failingOnce takes half of its first write, after a while, and all of the others.
type failingOnce struct {
	net.Conn
	failed bool
}

func (f *failingOnce) Write(p []byte) (int, error) {
	if f.failed {
		return f.Conn.Write(p)
	}
	f.failed = true
	time.Sleep(time.Millisecond)
	n, _ := f.Conn.Write(p[:len(p)/2])
	return n, os.ErrDeadlineExceeded
}

// The peer would take any more bytes for the rest of that frame.
func TestCloseWritesNothingAfterHalfAFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c := open(t, &failingOnce{Conn: near})
		blockOnReply(c)
		require.Equal(t, reply[:len(reply)/2], heard(t, far, func() { failAfterReply(c) }))
	})
}

func TestCloseReadsNoMemoryThatStopHasGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c := open(t, near)
		blockOnReply(c)
		c.mu.Lock()
		require.NoError(t, c.SendChunk(0, new(carrier.Memory), [][]byte{make([]byte, leastBorrowed)}))
		c.Stop()
		c.mu.Unlock()
		require.Equal(t, reply, heard(t, far, func() { c.Close(errors.New("")) }))
	})
}
