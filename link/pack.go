package link

import "github.com/ucxrx/ucxrx/ucp"

// Packs are built in a ring of C memory and sent from there, without a copy or
// a wait. A slot is free again once the peer has credited its pack. Each pack
// costs at least a page, so the ring cannot catch up with one that is not.
const (
	ringSlots = window/page + 2 // with the goodbye's, and the one being filled
	ringSize  = ringSlots * packSize
)

type packer struct {
	ring *ucp.Buffer
	slot int
	pack []byte
}

func (p *Peer) tryPack(c *call, tag uint32, data []byte) bool {
	out := &p.out
	if len(data) > packableMax || len(out.pack)+recordSize(len(data)) > packSize {
		return false
	}
	out.pack = appendRecord(out.pack, p.enrol(c), tag, data)
	return true
}

func (p *Peer) sendPack() {
	out := &p.out
	if p.err != nil {
		return
	}
	out.credit -= cost(len(out.pack))
	if _, err := p.ep.StartSend(p.nextHeader(kindPack, 0).tag(), out.ring, out.slot*packSize, len(out.pack)); err != nil {
		p.end(Failed, err)
		return
	}
	out.slot = (out.slot + 1) % ringSlots
	out.pack = out.ring.Bytes()[out.slot*packSize:][:0:packSize]
}

func (k *packer) closePacker() {
	if k.pack = nil; k.ring != nil {
		_ = k.ring.Close() // sends in flight keep it until they end
	}
}
