package contender

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/link"
)

// node is package link. A round trip is a Call and its Reply.
type node struct {
	*link.Node
	rendezvous
	ledger
	transport harness.Transport
	ctx       context.Context
	peer      *link.Peer
	data      []byte
}

func openLink(ctx context.Context, s harness.Setup) (_ *node, err error) {
	l := &node{ctx: ctx, transport: s.Transport, data: Touched(make([]byte, s.Largest))}
	secure, err := tlsConfig(s)
	if err != nil {
		return nil, err
	}
	if l.Node, err = link.New(link.Config{UCX: ucxConfig(s), TLS: secure}); err != nil {
		return nil, err
	}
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
	return l.runPlain(p, m, func(role harness.Role, n int64) (err error) {
		for ; n > 0 && err == nil; n-- {
			switch role {
			case harness.Pour:
				err = l.peer.Send(l.ctx, 0, l.writeNext(l.data))
			case harness.Ping:
				err = l.call()
			default:
				err = l.take()
			}
		}
		return err
	})
}

func (l *node) call() error {
	reply, err := l.peer.Call(l.ctx, 0, l.writeNext(l.data))
	if err == nil {
		err = l.readNext(reply.Bytes(), len(l.data))
	}
	reply.Release()
	return err
}

// take receives a message, and answers it if it is a call.
func (l *node) take() error {
	m, err := l.Recv(l.ctx)
	if err == nil {
		err = l.readNext(m.Bytes(), len(l.data))
	}
	if err == nil && m.IsCall() {
		err = m.Reply(l.ctx, l.writeNext(l.data))
	}
	m.Release()
	return err
}
