package contender

import (
	"context"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/link"
)

// handlerLimit leaves a second goroutine idle, as in any real server.
const handlerLimit = 16

// handler answers link's calls through Handle, for as long as its node is open.
type handler struct {
	owed  atomic.Int64 // answers that await wants; negative when they are ahead of it
	paid  chan struct{}
	ended chan error
}

func startHandler(ctx context.Context, l *node) *handler {
	h := &handler{paid: make(chan struct{}, 1), ended: make(chan error, 1)}
	go func() {
		h.ended <- l.Handle(ctx, handlerLimit, func(ctx context.Context, m link.Message) error {
			if len(m.Bytes()) != len(l.data) {
				return wrongSize(len(l.data), len(m.Bytes()))
			}
			err := m.Reply(ctx, l.data)
			if h.owed.Add(-1) == 0 {
				h.paid <- struct{}{}
			}
			return err
		})
	}()
	return h
}

// await returns when n more calls have been answered.
func (h *handler) await(n int64) error {
	if h.owed.Add(n) <= 0 {
		return nil
	}
	select {
	case <-h.paid:
		return nil
	case err := <-h.ended:
		return err
	}
}
