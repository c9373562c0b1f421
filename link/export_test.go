package link

import "context"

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
		"no credit":     series(100, kindMessage, 0),
		"gap":           series(maxEarly+1, kindUnask, 1),
		"repeat":        append(series(1, kindMessage, 5), series(1, kindMessage, 5)...),
		"no grant":      {{size: smallMax + 1}},
		"over MaxSize":  {{header{kind: kindReply}, 1<<20 + 1}},
		"bad pack":      {{header{kind: kindPack}, 13}},
		"huge ask":      {{header: header{kind: kindAsk, value: 1 << 31}}},
		"two asks":      {{header: header{kind: kindAsk, value: 100}}, {header: header{kind: kindAsk, seq: 1, value: 100}}},
		"unowed credit": {{header: header{kind: kindCredit, value: 1}}},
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
