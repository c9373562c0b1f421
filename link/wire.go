package link

import (
	"context"
	"encoding/binary"
	"math/bits"

	"github.com/ucxrx/ucxrx/ucp"
)

// A frame is one UCX message. Its header is its tag, so that a payload is sent
// as it is. docs/wire.md describes the format.
type header struct {
	kind  kind
	peer  uint32 // the number that the receiver gave the sender
	seq   uint32 // of the ordered kinds; the others have their form here
	value uint32
}

type kind uint8

const (
	// These are handled in the order of seq.
	kindMessage kind = iota // value: the user's tag
	kindCall                // the same; both sides count calls, which gives their ids
	kindPack                // small messages and calls, as records
	kindAsk                 // value: the pages that a large frame needs
	kindUnask               // withdraws the ask; with a value, it is the next call's timeout instead

	kindReply  // value: the call's id
	kindCredit // value: bytes of window returned; 0 says that a large frame is arriving
	kindGrant  // value: the seq of the ask, and any denial
)

// form is what an unordered frame is in place of its plain kind. Forms and timeouts
// go only to a peer that has offered them in its greeting.
type form uint16

const (
	formPlain     form = iota
	formFailure        // a reply that holds an error
	formTooLarge       // the same, because the reply was over MaxSize
	formCancelled      // a credit whose value is the id of a call that has been given up
	formExpired        // the same, because its deadline has passed

	// These are grants whose value is a piece's slot.
	formRead // with a request
	formWrite
	formReadData // these two go to receives of their own, and never into a frame
	formWriteData
	formVerdict // which is above the slot
)

func (f form) contextError() error {
	if f == formExpired {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

// hasValidForm is for an unordered frame of this size.
func (h header) hasValidForm(size int) bool {
	switch form(h.seq) {
	case formPlain:
		return true
	case formFailure, formTooLarge:
		return h.kind == kindReply && size >= codeSize && size <= maxFailure
	case formCancelled, formExpired:
		return h.kind == kindCredit && size == 0
	case formRead, formWrite:
		return h.kind == kindGrant && h.value < pieceSlots && isRequestSize(size)
	case formVerdict:
		return h.kind == kindGrant && size == 0
	}
	return false
}

const (
	peerBits = 19
	seqBits  = 10
	maxPeer  = 1<<peerBits - 1
	seqMask  = 1<<seqBits - 1

	page = 4 << 10
	// window is the cost of the frames that a peer may have unreceived without asking.
	window = 256 << 10
	// Credit goes back in steps of at least creditStep.
	creditStep = window / 4
	// A frame over smallMax needs a grant from the receiver's budget.
	smallMax = window / 4
	// packSize fits one of UCX's shared-memory segments.
	packSize = 8 << 10
	// Messages up to packableMax may be packed.
	packableMax = 1 << 10
)

func (h header) tag() ucp.Tag {
	return ucp.Tag(h.kind)<<61 | ucp.Tag(h.peer)<<(32+seqBits) | ucp.Tag(h.seq&seqMask)<<32 | ucp.Tag(h.value)
}

func parseHeader(t ucp.Tag) header {
	return header{kind(t >> 61), uint32(t>>(32+seqBits)) & maxPeer, uint32(t>>32) & seqMask, uint32(t)}
}

// cost is what a small frame takes of the window: the size of the buffer that
// receives it. So the window limits frames as well as bytes.
func cost(size int) int { return 1 << bits.Len(uint(max(size, page)-1)) }

// A record is a tag (4 bytes), a length (2), a kind (1) and a zero, all
// little-endian, then the payload, padded to keep the next one aligned.
const recordHeader = 8

// recordTimeout is the kind of an empty record whose tag is the timeout of the
// call that follows it.
const recordTimeout kind = 2

func recordSize(payload int) int { return recordHeader + (payload+7)&^7 }

func appendRecord(pack []byte, k kind, tag uint32, payload []byte) []byte {
	at := len(pack)
	pack = pack[:at+recordSize(len(payload))]
	binary.LittleEndian.PutUint64(pack[len(pack)-8:], 0) // the padding
	binary.LittleEndian.PutUint64(pack[at:], uint64(tag)|uint64(len(payload))<<32|uint64(k)<<48)
	copy(pack[at+recordHeader:], payload)
	return pack
}

func appendTimeout(pack []byte, t timeout) []byte {
	return appendRecord(pack, recordTimeout, uint32(t), nil)
}

func timedSize(payload int) int { return recordHeader + recordSize(payload) }

// firstRecord reads the header of a pack that checkPack has passed.
func firstRecord(pack []byte) (k kind, tag uint32, size int) {
	word := binary.LittleEndian.Uint64(pack)
	return kind(word >> 48), uint32(word), int(uint16(word >> 32))
}

// contents is what a frame has for Recv.
type contents struct{ count, calls, bytes int }

// checkPack gives a count of 0 for a malformed pack.
func checkPack(pack []byte, maxSize int) (c contents) {
	if len(pack) > packSize || len(pack)%recordHeader != 0 {
		return contents{}
	}
	for at := 0; at < len(pack); c.count++ {
		k, _, size := firstRecord(pack[at:])
		if k == recordTimeout && size == 0 && at+recordHeader < len(pack) {
			at += recordHeader
			k, _, size = firstRecord(pack[at:])
			if k != kindCall {
				return contents{}
			}
		}
		at += recordSize(size)
		if k > kindCall || size > maxSize || at > len(pack) {
			return contents{}
		}
		c.calls += int(k)
		c.bytes += size
	}
	return c
}
