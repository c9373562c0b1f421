package link

import (
	"context"
	"errors"
	"time"
)

// RawFrame is a frame that bypasses the sender's rules.
type RawFrame struct {
	header
	size int
}

// Violations are ways to break the protocol of a node with a MaxSize of 1 MiB.
func Violations() map[string][]RawFrame {
	series := func(n int, k kind, firstSeq uint32) (frames []RawFrame) {
		for i := range uint32(n) {
			frames = append(frames, RawFrame{header: header{kind: k, seq: firstSeq + i}})
		}
		return frames
	}
	return map[string][]RawFrame{
		"no credit":       series(100, kindMessage, 0),
		"gap":             series(maxEarly+1, kindUnask, 1),
		"repeat":          append(series(1, kindMessage, 5), series(1, kindMessage, 5)...),
		"no grant":        {{size: smallMax + 1}},
		"over MaxSize":    {{header{kind: kindReply}, 1<<20 + 1}},
		"bad pack":        {{header{kind: kindPack}, 13}},
		"huge ask":        {{header: header{kind: kindAsk, value: 1 << 31}}},
		"two asks":        {{header: header{kind: kindAsk, value: 100}}, {header: header{kind: kindAsk, seq: 1, value: 100}}},
		"unknown form":    {{header: header{kind: kindReply, seq: 99}}},
		"cut failure":     {{header{kind: kindReply, seq: uint32(formFailure)}, codeSize - 1}},
		"long failure":    {{header{kind: kindReply, seq: uint32(formFailure)}, 2 * page}},
		"full cancel":     {{header{kind: kindCredit, seq: uint32(formCancelled)}, 1}},
		"cut request":     {{pieceHeader(0, formRead, 0), requestHead + 1}},
		"long request":    {{pieceHeader(0, formWrite, 0), requestHead + (maxRanges+1)*rangeSize}},
		"no such slot":    {{pieceHeader(0, formRead, pieceSlots), requestHead}},
		"unasked read":    {{pieceHeader(0, formReadData, 0), 8}},
		"unasked write":   {{pieceHeader(0, formWriteData, 0), 1 << 20}},
		"unasked verdict": {{header: pieceHeader(0, formVerdict, 0)}},
		"unowed credit":   {{header: header{kind: kindCredit, value: 1}}},
	}
}

// SendRaw stops when the other side has dropped p.
func SendRaw(ctx context.Context, p *Peer, frames []RawFrame) {
	defer p.lock().Unlock()
	for _, f := range frames {
		f.peer = p.out.number
		if p.ep.SendLocked(ctx, uint64(f.tag()), make([]byte, f.size)) != nil {
			return
		}
	}
}

// Asks is how many peers wait for a grant.
func Asks(n *Node) int {
	n.group.Lock()
	defer n.group.Unlock()
	return len(n.incoming.line)
}

// Outgoing is how much of the budget for replies is in use.
func Outgoing(n *Node) int {
	n.group.Lock()
	defer n.group.Unlock()
	return n.outgoing.used
}

// SameLane reports whether two peers share a worker.
func SameLane(a, b *Peer) bool { return a.lane == b.lane }

// LaneUsers counts the peers that the shared lanes have.
func LaneUsers(n *Node) (users uint32) {
	n.lanes.mu.Lock()
	defer n.lanes.mu.Unlock()
	for _, l := range n.lanes.shared {
		users += l.users
	}
	return users
}

// WearOut leaves p's lane good for this many more peers.
func WearOut(p *Peer, peers int64) { p.lane.wear.Store(mostWear - peers*peerWear) }

// FailLane fails p's lane as a lack of memory does, and keeps it open until release.
func FailLane(p *Peer) (release func()) {
	l, _, _ := p.node.enterLane(p.lane.via, nil)
	defer p.lock().Unlock()
	l.fail(errors.New("out of memory"))
	return l.leave
}

// SetSecondChance is how long Recv's user has to follow a reply that was too large with another.
func SetSecondChance(n *Node, d time.Duration) { n.secondChance = d }

// SetMaxRegions returns the limit that it replaces.
func SetMaxRegions(n *Node, most int) (before int) {
	before, n.maxRegions = n.maxRegions, most
	return before
}

// Held reports whether UCX has a piece of r for a peer.
func Held(r *Region) (held bool) {
	r.eachPeer(func(p *Peer) { held = held || p.holds(r) })
	return held
}
