package link

import (
	"cmp"
	"context"
)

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
		if p := n.backlog.First(); p != nil {
			n.backlog.Remove(&p.inbox.backlog)
			return p, nil
		}
		if err := n.group.Sleep(ctx, &n.acceptors); err != nil {
			return nil, err
		}
	}
}

// pruneBacklog removes a client of which nothing is left. It needs the node's lock.
func (n *Node) pruneBacklog(p *Peer) {
	if in := &p.inbox; in.gone && in.queue.empty() {
		n.backlog.Remove(&in.backlog)
	}
}
