package contender

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/link"
)

// node is package link. A round trip is a Call and its Reply.
type node struct {
	*link.Node
	rendezvous
	transport harness.Transport
	ctx       context.Context
	peer      *link.Peer
	data      []byte
	header    []byte         // or nil
	callers   *callers       // nil if Run's own goroutine calls
	held      []link.Message // at their server, room for a call from each
	handler   *handler       // nil if Run's own goroutine answers
	cancel    context.CancelFunc
}

func openLink(ctx context.Context, s harness.Setup) (harness.End, error) {
	l, err := newNode(ctx, s)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func newNode(ctx context.Context, s harness.Setup) (_ *node, err error) {
	l := &node{transport: s.Transport, data: bytes.Repeat([]byte{1}, s.Largest)}
	if s.Source == harness.Parts {
		l.header = make([]byte, harness.HeaderSize)
	}
	secure, err := tlsConfig(s)
	if err != nil {
		return nil, err
	}
	if l.Node, err = link.New(link.Config{UCX: UCXConfig(s), TLS: secure}); err != nil {
		return nil, err
	}
	l.ctx = callContext(ctx, s, l.Node)
	if s.Deadline {
		l.ctx, l.cancel = context.WithTimeout(l.ctx, time.Hour)
	}
	if l.rendezvous, err = listen(s, "tcp"); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if s.Leader {
		go func() { _ = l.Serve(l.listener) }() // a failure shows in the peer's Dial
	}
	if s.Leader && s.Callers > 0 {
		l.callers = startCallers(s.Callers, l.call)
	}
	if !s.Leader {
		l.held = make([]link.Message, s.Callers)
	}
	if !s.Leader && s.Handle {
		l.handler = startHandler(ctx, l)
	}
	return l, nil
}

// Connect has the peer speak once, which tells the leader who is there.
func (l *node) Connect(addresses [][]byte) (err error) {
	if l.listener == nil {
		if l.peer, err = l.Dial(l.ctx, string(addresses[0])); err != nil {
			return err
		}
		return l.peer.Send(l.ctx, 0, nil)
	}
	m, err := l.Recv(l.ctx)
	if err != nil {
		return err
	}
	defer m.Release()
	l.peer = m.From()
	return l.transport.Verify(l.peer.Transports())
}

func (l *node) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	return runCounted(p, m, func(role harness.Role, n int64) error {
		switch {
		case role == harness.Pour && l.header != nil:
			return l.pourParts(n)
		case role == harness.Pour:
			return l.pour(n)
		case role == harness.Pong && len(l.held) > 0:
			return l.serveCallers(n)
		case role == harness.Pong && l.handler != nil:
			return l.handler.await(n)
		case role != harness.Ping:
			return l.take(n)
		case l.callers != nil:
			return l.callers.call(n)
		}
		return l.call(n)
	})
}

func (l *node) pour(n int64) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = l.peer.Send(l.ctx, 0, l.data)
	}
	return err
}

func (l *node) pourParts(n int64) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = l.peer.SendParts(l.ctx, 0, l.header, l.data[:len(l.data)-len(l.header)])
	}
	return err
}

func (l *node) call(n int64) error {
	for range n {
		reply, err := l.peer.Call(l.ctx, 0, l.data)
		if err != nil {
			return err
		}
		size := len(reply.Bytes())
		reply.Release()
		if size != len(l.data) {
			return wrongSize(len(l.data), size)
		}
	}
	return nil
}

// take receives n messages and answers the calls among them. It hands no
// Message to a helper, as the copy would show in a stream's rate.
func (l *node) take(n int64) error {
	for range n {
		m, err := l.Recv(l.ctx)
		switch {
		case err != nil:
		case len(m.Bytes()) != len(l.data):
			err = wrongSize(len(l.data), len(m.Bytes()))
		case m.IsCall():
			err = m.Reply(l.ctx, l.data)
		}
		m.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// serveCallers answers no call until each caller has made one. Otherwise the
// scheduler could run the callers one after another, with few calls ever open.
func (l *node) serveCallers(n int64) (err error) {
	first := l.held[:min(int64(len(l.held)), n)]
	for i := range first {
		first[i], err = l.Recv(l.ctx)
		if err != nil {
			return err
		}
		first[i].Release()
	}
	for _, m := range first {
		if err := m.Reply(l.ctx, l.data); err != nil {
			return err
		}
	}
	return l.take(n - int64(len(first)))
}

func (l *node) Close() error {
	if l.callers != nil {
		l.callers.stop()
	}
	if l.cancel != nil {
		l.cancel()
	}
	return l.Node.Close()
}
