package control

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"
	"unicode"
)

const (
	writeTimeout = 5 * time.Second
	failLinger   = time.Second
)

// Conn reads in the background, so that a peer's death or failure is seen in
// the middle of a pass.
type Conn struct {
	conn  net.Conn
	inbox chan Message
	ctx   context.Context
	end   context.CancelCauseFunc
}

// New takes over conn.
func New(conn net.Conn) *Conn {
	c := &Conn{conn: conn, inbox: make(chan Message, 1)}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	go func() { c.end(c.read()) }()
	return c
}

func (c *Conn) read() error {
	for {
		m, err := readFrame(c.conn)
		if err != nil {
			return err
		}
		if m.Failure != "" {
			return fmt.Errorf("the peer failed: %s", printable(m.Failure))
		}
		select {
		case c.inbox <- m:
		case <-c.ctx.Done():
			return nil
		}
	}
}

// printable keeps a peer's text from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}

// Context ends with the connection, and its cause says why.
func (c *Conn) Context() context.Context { return c.ctx }

// Local reports whether the peer reached us without using a network.
func (c *Conn) Local() bool {
	tcp, ok := c.conn.RemoteAddr().(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

// Send writes one message.
func (c *Conn) Send(m Message) error {
	if err := c.conn.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	return writeFrame(c.conn, m)
}

// Recv waits up to timeout for the next message.
func (c *Conn) Recv(ctx context.Context, timeout time.Duration) (Message, error) {
	var err error
	select {
	case m := <-c.inbox:
		return m, nil
	case <-c.ctx.Done():
		err = context.Cause(c.ctx)
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(timeout):
		err = fmt.Errorf("the peer did not answer within %v", timeout)
	}
	// A goodbye is followed at once by the end of the connection.
	select {
	case m := <-c.inbox:
		return m, nil
	default:
		return Message{}, err
	}
}

// Fail tells the peer why the run ends, if it still listens, and gives it a
// moment to hang up: closing first could reset the connection under the reason.
func (c *Conn) Fail(reason error) {
	if c.Send(Message{Failure: reason.Error()}) != nil {
		return
	}
	select {
	case <-c.ctx.Done():
	case <-time.After(failLinger):
	}
}

// Close ends the connection and its reader.
func (c *Conn) Close() {
	c.end(net.ErrClosed)
	_ = c.conn.Close() // every write has been answered or given up
}
