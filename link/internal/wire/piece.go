package wire

import (
	"encoding/binary"
	"math"
)

// Bulk data go as pieces, each a Request and a chunk of bytes. So the side that serves
// them needs no more memory for a long transfer than for a short one.
const (
	// Slots is how many pieces each side can have asked for.
	Slots = 64
	// MaxPiece is the most bytes that a request may name.
	MaxPiece = 1 << 20

	// SecretSize is the random part of a key, and KeySize all of it.
	SecretSize = 16
	KeySize    = SecretSize + 8

	requestHead = KeySize + 8
	rangeSize   = 12
	// MaxRanges keeps a request's frame within 4 KiB.
	MaxRanges = (4<<10 - WordSize - requestHead) / rangeSize
	// MaxRequest is the size of a request with that many.
	MaxRequest = requestHead + MaxRanges*rangeSize
)

// ChunkID names the bytes of one piece: its slot, plus Slots if the side that asks is writing.
type ChunkID uint8

// ChunkIDs is how many there are.
const ChunkIDs = 2 * Slots

// ChunkOf takes the kind and the slot of the piece's request.
func ChunkOf(k Kind, slot uint32) ChunkID {
	if k == Write {
		return ChunkID(Slots + slot)
	}
	return ChunkID(slot)
}

// Key names a region by a secret and its size, with which a peer can explain a refusal.
type Key [KeySize]byte

// SetSize completes a region's key.
func (k *Key) SetSize(size int) { binary.LittleEndian.PutUint64(k[SecretSize:], uint64(size)) }

// Size is the region's.
func (k *Key) Size() uint64 { return binary.LittleEndian.Uint64(k[SecretSize:]) }

// OfferKey names an offer in a Pull.
func OfferKey(number uint32) (k Key) {
	binary.LittleEndian.PutUint32(k[:], number)
	return k
}

// Request is a key, the reach, and ranges of what the key names. The reach is where the
// whole transfer's furthest range ends, so that all pieces of a bad one are refused.
type Request []byte

// StartRequest gives one without ranges, in the memory of to.
func StartRequest(to []byte, k *Key, reach int) Request {
	return binary.LittleEndian.AppendUint64(append(to[:0], k[:]...), uint64(reach))
}

// Add appends a range.
func (r Request) Add(offset, length int) Request {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(r, uint64(offset)), uint32(length))
}

// Key is the request's.
func (r Request) Key() Key { return Key(r) }

// Offer is the number in the key of a Pull.
func (r Request) Offer() uint32 { return binary.LittleEndian.Uint32(r) }

// Reach is the request's.
func (r Request) Reach() int { return int(binary.LittleEndian.Uint64(r[KeySize:])) }

// Ranges is how many ranges the request has.
func (r Request) Ranges() int { return (len(r) - requestHead) / rangeSize }

// Range is the request's i-th range.
func (r Request) Range(i int) (offset, length int) {
	record := r[requestHead+i*rangeSize:]
	return int(binary.LittleEndian.Uint64(record)), int(binary.LittleEndian.Uint32(record[8:]))
}

// Check takes the payload of a frame that Next has passed. It gives the size of a
// request whose ranges lie within its reach.
func (r Request) Check() (size int, ok bool) {
	for i := range r.Ranges() {
		offset, length := r.Range(i)
		if !Within(offset, length, r.Reach()) {
			return 0, false
		}
		size += length
	}
	return size, size <= MaxPiece && Within(0, r.Reach(), math.MaxInt) && (len(r)-requestHead)%rangeSize == 0
}

// Within reports whether a range lies in size bytes. It cannot overflow.
func Within(offset, length, size int) bool {
	return offset >= 0 && length >= 0 && offset <= size && length <= size-offset
}

// Outcome is the answer to a request. An accepted Read or Pull has its chunk instead.
type Outcome uint64

// All after Written are refusals.
const (
	Ready Outcome = iota // for the chunk of a Write
	Written
	NoKey
	Outside
	Forbidden
	Unserved // for want of memory
)
