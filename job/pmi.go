package job

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

const (
	maxReply = 64 << 10
	// writeTime never runs out with a working launcher: the socket holds a whole request.
	writeTime = 5 * time.Second
)

// reply is a line of key=value pairs.
type reply map[string]string

// parseReply takes the pairs in any order, with any spaces between them. Words
// with no "=" belong to a message, and are dropped.
func parseReply(line, command string) (reply, error) {
	r := make(reply)
	for _, word := range strings.Fields(line) {
		if key, value, ok := strings.Cut(word, "="); ok && r[key] == "" {
			r[key] = value
		}
	}
	_, err := strconv.Atoi(r["rc"])
	if r["cmd"] != command || r["rc"] != "" && err != nil {
		return nil, fmt.Errorf("job: %w: %.200q in place of cmd=%s", ErrProtocol, line, command)
	}
	return r, nil
}

func (r reply) failed() bool { return r.number("rc") != 0 }

// number is zero if the key is missing or no number.
func (r reply) number(key string) int {
	n, _ := strconv.Atoi(r[key])
	return n
}

// pmi is the connection to the launcher, on which requests and replies
// alternate. It is for one goroutine at a time.
type pmi struct {
	socket net.Conn
	life   context.Context // its cause is why the connection ended
	kill   context.CancelCauseFunc
	lines  chan string
	owed   string // the command of a reply that has not been read
}

func newPMI(socket net.Conn) *pmi {
	c := &pmi{socket: socket, lines: make(chan string)}
	c.life, c.kill = context.WithCancelCause(context.Background())
	go c.read()
	return c
}

// end returns the first cause. It is safe from any goroutine.
func (c *pmi) end(cause error) error {
	c.kill(cause)
	_ = c.socket.Close() // again, perhaps
	return context.Cause(c.life)
}

func (c *pmi) ended() error { return context.Cause(c.life) }

func (c *pmi) read() {
	defer close(c.lines)
	r := bufio.NewReaderSize(c.socket, maxReply)
	for {
		line, err := r.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			_ = c.end(fmt.Errorf("job: %w: a line of over %d bytes", ErrProtocol, maxReply))
			return
		} else if err != nil {
			_ = c.lost(err)
			return
		}
		select {
		case c.lines <- string(line):
		case <-c.life.Done():
			return
		}
	}
}

func (c *pmi) lost(err error) error {
	return c.end(launcherGone(err))
}

func (c *pmi) write(request string) error {
	_ = c.socket.SetWriteDeadline(time.Now().Add(writeTime)) // the write finds a closed socket
	if _, err := c.socket.Write([]byte(request + "\n")); err != nil {
		return c.lost(err)
	}
	return nil
}

// send sends a request once the last one's reply, if it was abandoned, has come.
func (c *pmi) send(ctx context.Context, request, answer string) (err error) {
	if c.owed != "" {
		_, err = c.receive(ctx)
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		c.owed, err = answer, c.write(request)
	}
	return err
}

func (c *pmi) receive(ctx context.Context) (reply, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case line, ok := <-c.lines:
		if !ok {
			return nil, context.Cause(c.life)
		}
		r, err := parseReply(line, c.owed)
		if c.owed = ""; err != nil {
			return nil, c.end(err)
		}
		return r, nil
	}
}

func (c *pmi) call(ctx context.Context, request, answer string) (reply, error) {
	if err := c.send(ctx, request, answer); err != nil {
		return nil, err
	}
	return c.receive(ctx)
}

// succeeded turns a refusal into an error.
func succeeded(r reply, err error) error {
	if err == nil && r.failed() {
		return fmt.Errorf("job: the launcher refused: %s with rc=%s %.200q", r["cmd"], r["rc"], r["msg"])
	}
	return err
}
