package harness

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"
	"unicode"
)

const writeTimeout = 5 * time.Second

// conn is a control connection. It reads in the background, so that a peer's
// death or failure is seen in the middle of a pass.
type conn struct {
	net.Conn
	inbox chan message
	ended chan struct{}
}

// newConn calls abort, which must end ctx, with the reason why c has ended.
func newConn(ctx context.Context, abort context.CancelCauseFunc, c net.Conn) *conn {
	control := &conn{Conn: c, inbox: make(chan message, 1), ended: make(chan struct{})}
	go func() {
		defer close(control.ended)
		abort(control.read(ctx))
	}()
	return control
}

func (c *conn) read(ctx context.Context) error {
	for {
		m, err := readFrame(c)
		if err != nil {
			return err
		}
		if m.Failure != "" {
			return fmt.Errorf("the peer failed: %s", strings.Map(printable, m.Failure))
		}
		select {
		case c.inbox <- m:
		case <-ctx.Done(): // nobody listens any more
		}
	}
}

// printable keeps a peer's text from steering the terminal.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

// local reports whether the peer is known to be on this machine.
func (c *conn) local() bool {
	tcp, isTCP := c.RemoteAddr().(*net.TCPAddr)
	return isTCP && tcp.IP.IsLoopback() || c.LocalAddr().Network() == "unix"
}

func (c *conn) send(m message) error {
	if err := c.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	return writeFrame(c, m)
}

func (c *conn) recv(ctx context.Context, timeout time.Duration) (message, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, silence(timeout))
	defer cancel()
	select {
	case m := <-c.inbox:
		return m, nil
	case <-ctx.Done():
	}
	if len(c.inbox) > 0 { // a goodbye is followed at once by the end of the connection
		return <-c.inbox, nil
	}
	return message{}, context.Cause(ctx)
}

func silence(d time.Duration) error {
	return fmt.Errorf("no message from the peer for %v; if the link is only slow, raise --timeout", d)
}
