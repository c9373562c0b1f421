package link

import (
	"slices"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// RawFrame is a frame that bypasses the sender's rules.
type RawFrame struct {
	header  wire.Header
	payload []byte
}

// Violations are ways to break the protocol of a node with a MaxSize of 1 MiB.
func Violations() map[string][]RawFrame {
	sized := func(k wire.Kind, value uint32, size int) RawFrame { return RawFrame{k.With(value), make([]byte, size)} }
	words := func(k wire.Kind, value uint32, numbers ...uint64) RawFrame {
		return RawFrame{k.With(value), new(wire.Words).Of(numbers...)}
	}
	message, request := uint64(wire.Message.With(0)), len(wire.StartRequest(nil, new(wire.Key), 0))
	return map[string][]RawFrame{
		"no credit":            slices.Repeat([]RawFrame{sized(wire.Message, 0, wire.MaxWhole)}, 5),
		"no grant":             {sized(wire.Message, 0, wire.MaxWhole+1)},
		"over MaxSize":         {words(wire.Offer, 1, uint64(wire.Reply.With(0)), 1<<20+1)},
		"huge offer":           {words(wire.Offer, 1, message, 1<<63)},
		"offer of a credit":    {words(wire.Offer, 1, uint64(wire.InboxCredit.With(0)), 100)},
		"two offers":           {words(wire.Offer, 1, message, 100), words(wire.Offer, 2, message, 100)},
		"early commit":         {words(wire.Offer, 1, message, 100), words(wire.Commit, 1, message, 0)},
		"commit of nothing":    {words(wire.Commit, 1, message, 0)},
		"no kind":              {sized(0, 0, 0)},
		"unknown kind":         {sized(99, 0, 0)},
		"cut call":             {sized(wire.Call, 0, 7)},
		"cut failure":          {sized(wire.Failure, 0, 3)},
		"long failure":         {sized(wire.Failure, 0, 8<<10)},
		"full cancel":          {sized(wire.Cancel, 0, 1)},
		"cut request":          {sized(wire.Read, 0, request+1)},
		"long request":         {sized(wire.Write, 0, wire.MaxRequest+12)},
		"no such slot":         {sized(wire.Read, wire.Slots, request)},
		"unasked verdict":      {words(wire.Verdict, 0, 0)},
		"unowed credit":        {words(wire.InboxCredit, 1)},
		"unowed shared credit": {words(wire.SharedCredit, 1)},
		"a mailbox twice":      {words(wire.Open, 5, 1), words(wire.Open, 5, 1)},
		"no window":            {words(wire.Open, 5, 0)},
	}
}

// SendRaw does nothing once the other side has dropped p.
func SendRaw(p *Peer, frames []RawFrame) {
	defer p.lock().Unlock()
	for _, f := range frames {
		p.conn.carrier.Post(f.header, f.payload)
	}
}

// HasHeldBack reports that a frame to p has waited in a pack.
func HasHeldBack(p *Peer) bool {
	defer p.lock().Unlock()
	return p.out.held
}

// Asks is how many messages wait for a part of the budget.
func Asks(n *Node) (asks int) {
	for _, p := range n.Peers() {
		mu := p.lock()
		for _, a := range p.arrivals.byRoute {
			if a.memory.Block == nil {
				asks++
			}
		}
		mu.Unlock()
	}
	return asks
}

// SetMaxRegions returns the limit that it replaces.
func SetMaxRegions(n *Node, most int) (before int) {
	before, n.regions.Most = n.regions.Most, most
	return before
}

// Held reports whether a carrier has a piece of r for a peer.
func Held(r *Region) (held bool) {
	r.eachPeer(func(p *Peer) { held = held || p.mover.Holds(r.inner) })
	return held
}
