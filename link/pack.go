package link

import (
	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Packs are built in a ring of C memory and sent from there, without a copy or
// a wait. A slot is free again once the peer has credited its pack. Each pack
// costs at least a page, so the ring cannot catch up with one that is not.
const (
	ringSlots = window/page + 2 // with the goodbye's, and the one being filled
	ringSize  = ringSlots * packSize
)

type packer struct {
	ring *engine.Buffer
	slot int
	pack []byte
}

func (k *packer) fitsPack(size int) bool {
	return size <= packableMax && len(k.pack)+timedSize(size) <= packSize
}

func (p *Peer) sendPack() {
	out := &p.out
	if p.ended() {
		return
	}
	out.credit -= cost(len(out.pack))
	h := p.nextHeader(kindPack, 0)
	pack := engine.Part{Buffer: out.ring, Offset: out.slot * packSize, Len: len(out.pack)}
	if _, err := p.ep.StartSendLocked(ucx.Label{Tag: uint64(h.tag())}, pack); err != nil {
		p.end(failed, err)
		return
	}
	out.slot = (out.slot + 1) % ringSlots
	out.pack = out.ring.Bytes()[out.slot*packSize:][:0:packSize]
}

func (k *packer) closePacker() {
	k.pack = nil
	if k.ring != nil {
		_ = k.ring.Close() // sends in flight keep it until they end
	}
}
