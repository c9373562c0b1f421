package contender

import (
	"bytes"
	"context"
	"errors"
	"fmt"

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
}

func openLink(ctx context.Context, s harness.Setup) (_ harness.End, err error) {
	l := &node{transport: s.Transport, data: bytes.Repeat([]byte{1}, s.Largest)}
	if l.Node, err = link.New(link.Config{UCX: UCXConfig(s)}); err != nil {
		return nil, err
	}
	l.ctx = callContext(ctx, s, l)
	if l.rendezvous, err = listen(s, "tcp"); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	if s.Leader {
		go func() { _ = l.Serve(l.listener) }() // a failure shows in the peer's Dial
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
	return runCounted(p, m, func(role harness.Role, n int64) (err error) {
		for ; n > 0 && err == nil; n-- {
			switch role {
			case harness.Ping:
				err = l.finish(l.peer.Call(l.ctx, 0, l.data))
			case harness.Pour:
				err = l.peer.Send(l.ctx, 0, l.data)
			case harness.Pong, harness.Drain:
				err = l.finish(l.Recv(l.ctx))
			}
		}
		return err
	})
}

// finish checks a message, answers it if it is a call, and releases it.
func (l *node) finish(m link.Message, err error) error {
	switch {
	case err != nil:
	case len(m.Bytes()) != len(l.data):
		err = fmt.Errorf("a message of %d bytes arrived with %d", len(l.data), len(m.Bytes()))
	case m.IsCall():
		err = m.Reply(l.ctx, l.data)
	}
	m.Release()
	return err
}
