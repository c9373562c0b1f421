package link

import (
	"cmp"
	"container/list"
	"context"
)

// backlogPlace is a client's place among those that Accept has not returned. The
// node's lock guards it.
type backlogPlace struct {
	element *list.Element
	gone    bool // so it stays only while it has messages
}

// Accept returns the next client that has connected, and is still there or has
// left messages. It is for servers that keep a goroutine for each client, with
// Peer.Recv. Clients are served whether it is called or not.
func (n *Node) Accept(ctx context.Context) (*Peer, error) {
	n.group.Lock()
	defer n.group.Unlock()
	for {
		if err := cmp.Or(ctx.Err(), n.unusable()); err != nil {
			return nil, err
		}
		if first := n.backlog.Front(); first != nil {
			p := n.backlog.Remove(first).(*Peer)
			p.backlog.element = nil
			return p, nil
		}
		if err := n.group.Sleep(ctx, &n.acceptors); err != nil {
			return nil, err
		}
	}
}

// enterBacklog takes the node's lock.
func (p *Peer) enterBacklog() {
	n := p.node
	n.group.Lock()
	defer n.group.Unlock()
	p.backlog.element = n.backlog.PushBack(p)
	n.acceptors.WakeAll()
	p.leaveBacklog()
}

// leaveBacklog does so if nothing is left of the peer.
func (p *Peer) leaveBacklog() {
	if b := &p.backlog; b.gone && b.element != nil && p.queue.first == nil {
		p.node.backlog.Remove(b.element)
		b.element = nil
	}
}
