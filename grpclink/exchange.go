package grpclink

import (
	"bytes"
	"cmp"
	"context"
	"sync"

	"github.com/ucxrx/ucxrx/link"
)

// exchange is a client's stream on one connection: its link call, and what the server has sent.
type exchange struct {
	flow *flow

	settleOnce sync.Once
	settled    chan struct{} // closed when the server has sent a frame, or will send none
	refusal    error         // link's, in the second case

	mu          sync.Mutex
	heard       outcome
	headerKnown chan struct{}
	over        chan struct{} // closed when nothing more will be heard
}

func newExchange(ctx context.Context, peer *link.Peer) *exchange {
	return &exchange{
		flow: newFlow(ctx, peer), settled: make(chan struct{}), headerKnown: make(chan struct{}), over: make(chan struct{}),
	}
}

// streamReply answers a stream's link call, whose ending has gone ahead in a frame.
var streamReply = []byte{wireVersion}

// run makes the link call, which carries the deadline and the cancel, and which a
// graceful stop waits for. It returns when no frame is left to come, with link's error.
func (x *exchange) run(opening []byte, drained <-chan struct{}) error {
	ctx, peer := x.flow.ctx, x.flow.peer
	reply, err := peer.Call(ctx, x.flow.number, opening)
	understood := bytes.Equal(reply.Bytes(), streamReply)
	reply.Release()
	switch {
	case err == nil && !understood:
		x.end(errMalformed)
	case err != nil && peer.Err() == nil:
		return err
	}
	select { // the reply, or the end of the connection, may have overtaken frames
	case <-x.over:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-drained:
	}
	return cmp.Or(err, peer.Err(), errClosed)
}

// settle gives the refusal, which only its first call sets.
func (x *exchange) settle(refusal error) error {
	x.settleOnce.Do(func() {
		x.refusal = refusal
		close(x.settled)
	})
	return x.refusal
}

func (x *exchange) receive(fr frame) {
	_ = x.settle(nil)
	if err := x.hear(fr); err != nil {
		x.end(err)
		return
	}
	x.flow.receive(fr)
	if fr.kind == frameEnd {
		x.end(errEnded)
	}
}

func (x *exchange) hear(fr frame) (err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	heard := &x.heard
	switch {
	case fr.kind == frameCredit || isClosed(x.over):
		return nil
	case fr.kind == frameHeader && !heard.hasHeader:
		heard.header, err = parseHeader(fr.body)
		heard.hasHeader = err == nil
	case fr.kind == frameData:
		heard.hasHeader = true // an empty one is not sent
	case fr.kind == frameEnd:
		err = heard.takeEnding(fr.body)
	}
	closeOnce(x.headerKnown)
	return err
}

func (o *outcome) takeEnding(body []byte) error {
	var e ending
	if _, err := e.parse(body); err != nil {
		return err
	}
	if o.hasHeader {
		e.hasHeader, e.header = true, o.header
	}
	o.ending, o.ended = e, true
	return nil
}

// end takes a status. Only its first call counts.
func (x *exchange) end(cause error) {
	x.flow.end(cause)
	x.mu.Lock()
	defer x.mu.Unlock()
	closeOnce(x.headerKnown)
	closeOnce(x.over)
}

func (x *exchange) outcome() outcome {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.heard
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// closeOnce needs a lock that covers c.
func closeOnce(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}
