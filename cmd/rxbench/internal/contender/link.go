package contender

import (
	"bytes"
	"context"
	"fmt"
	"net"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/link"
)

// node is package link. A round trip is a Call and its Reply.
type node struct {
	contest.Entry
	ctx      context.Context
	cancel   context.CancelFunc
	node     *link.Node
	listener net.Listener // at the hub only
	peers    []*link.Peer
	data     []byte
}

func openLink(e contest.Entry, seat int) (_ contest.End, err error) {
	l := &node{Entry: e, data: bytes.Repeat([]byte{1}, e.Size)}
	l.ctx, l.cancel = contextOf(e)
	if l.node, err = link.New(link.Config{UCX: ucxConfig(e)}); err != nil || seat != contest.Hub {
		return l, err
	}
	if l.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	go func() { _ = l.node.Serve(l.listener) }() // a failure shows in the peer's Dial
	return l, nil
}

func (l *node) Address() []byte {
	if l.listener == nil {
		return nil
	}
	return []byte(l.listener.Addr().String())
}

// Connect has each peer speak once, which tells the hub who is there.
func (l *node) Connect(addresses [][]byte) error {
	if l.listener == nil {
		hub, err := l.node.Dial(l.ctx, string(addresses[0]))
		if err != nil {
			return err
		}
		l.peers = append(l.peers, hub)
		return hub.Send(l.ctx, 0, nil)
	}
	for range addresses {
		m, err := l.node.Recv(l.ctx)
		if err != nil {
			return err
		}
		l.peers = append(l.peers, m.From())
		m.Release()
	}
	return bench.Transport(l.Transport).Verify(l.peers[0].Transports())
}

func (l *node) Run(n int) error {
	switch hub := l.listener != nil; {
	case l.Test == contest.PingPong && hub:
		return l.call(n)
	case l.Test == contest.PingPong:
		return l.take(n)
	case hub:
		return l.drain(n)
	}
	return l.pour(n)
}

func (l *node) call(n int) error {
	for range n {
		reply, err := l.peers[0].Call(l.ctx, 0, l.data)
		if err == nil {
			err = l.finish(reply)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take receives n messages, and answers those that are calls.
func (l *node) take(n int) error {
	for range n {
		m, err := l.node.Recv(l.ctx)
		if err == nil && m.IsCall() {
			err = m.Reply(l.ctx, l.data)
		}
		if err == nil {
			err = l.finish(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *node) finish(m link.Message) error {
	size := len(m.Bytes())
	m.Release()
	if size != l.Size {
		return fmt.Errorf("a message of %d bytes arrived with %d", l.Size, size)
	}
	return nil
}

// drain starts every peer, and takes n messages for each.
func (l *node) drain(n int) error {
	for _, peer := range l.peers {
		if err := peer.Send(l.ctx, 0, l.data); err != nil {
			return err
		}
	}
	return l.take(n * len(l.peers))
}

// pour sends n messages once the hub says so.
func (l *node) pour(n int) error {
	err := l.take(1)
	for ; n > 0 && err == nil; n-- {
		err = l.peers[0].Send(l.ctx, 0, l.data)
	}
	return err
}

func (l *node) Totals() contest.Totals { return contest.Totals{} }

func (l *node) Close() error {
	l.cancel()
	return l.node.Close()
}
