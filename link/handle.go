package link

import (
	"context"
	"fmt"
	"sync"

	"github.com/ucxrx/ucxrx/link/internal/calls"
)

// Handler serves one message or call.
type Handler func(ctx context.Context, m Message) error

const (
	mostHandlers = 1 << 16
	// mostIdle goroutines stay after a burst.
	mostIdle = 64
)

// Handle calls h for each message and call that Recv would return, on at most
// limit goroutines at once (and at most 65,536), and releases it when h returns.
// Peers take turns. With a limit of 1, each peer's messages are handled in order.
//
// h answers a call with Reply or Fail, or by returning an error. If it returns
// nil with no answer, or panics, the caller gets an error that says so. An error
// that no caller can be told is logged and counted.
//
// h's context ends with ctx and at Close. A call's also has the caller's deadline,
// and ends when the caller gives up or goes, and when h returns. A call that is
// given up while it is queued never reaches h.
//
// Handle returns when every h has: with nil after Shutdown, and otherwise with
// ucp.ErrClosed or ctx's error.
func (n *Node) Handle(ctx context.Context, limit int, h Handler) error {
	if limit < 1 || h == nil {
		return fmt.Errorf("link: Handle needs a handler, and a limit of 1 or more: the limit is %d", limit)
	}
	if n.life == nil {
		return errZeroNode
	}
	n.countHandles(1)
	defer n.countHandles(-1)

	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()
	all := &handlers{node: n, h: h, ctx: inner, scope: calls.NewScope(inner), limit: min(limit, mostHandlers)}
	all.start()
	all.running.Wait()

	n.group.Lock()
	defer n.group.Unlock()
	switch {
	case n.stage < drained:
		return ctx.Err()
	case n.graceful:
		return nil
	}
	return errNodeClosed
}

func (n *Node) countHandles(change int) {
	n.group.Lock()
	defer n.group.Unlock()
	n.handles += change
	n.draining.WakeAll()
}

// handlers is the goroutines of one Handle. Each receives for itself, because
// handing a message to another goroutine costs more than the message. While there
// are fewer than limit, one is always idle.
type handlers struct {
	node    *Node
	h       Handler
	ctx     context.Context
	scope   *calls.Scope
	limit   int
	running sync.WaitGroup

	mu          sync.Mutex
	count, idle int
}

func (all *handlers) start() {
	all.count++
	all.idle++
	all.running.Add(1)
	go all.work()
}

func (all *handlers) work() {
	defer all.running.Done()
	for needed := true; needed; needed = all.becomeIdle() {
		m, err := all.node.Recv(all.ctx)
		if err != nil {
			return
		}
		all.becomeBusy()
		all.serve(m)
	}
}

func (all *handlers) becomeBusy() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.idle--
	if all.idle == 0 && all.count < all.limit {
		all.start()
	}
}

// becomeIdle reports false if the goroutine should end instead.
func (all *handlers) becomeIdle() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.idle == mostIdle {
		all.count--
		return false
	}
	all.idle++
	return true
}
