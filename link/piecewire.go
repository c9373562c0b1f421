package link

import (
	"encoding/binary"
	"math"
)

// A transfer goes as pieces, each with a request of its own. So the region's owner
// knows nothing of transfers, and needs no more memory for a long one than for a
// short one. docs/wire.md describes the format.
const (
	// Each side has this many slots for the pieces that it asks for.
	pieceSlots = 64
	// maxPiece is the most bytes that a request may name.
	maxPiece = 1 << 20

	secretSize  = 16
	keySize     = secretSize + 8
	requestHead = keySize + 8
	rangeSize   = 12
	// maxRanges keeps a request within a frame of one page.
	maxRanges = (page - requestHead) / rangeSize
)

// key is a secret, and then the region's size, with which a peer can explain a refusal.
type key [keySize]byte

func (k *key) setRegionSize(size int) { binary.LittleEndian.PutUint64(k[secretSize:], uint64(size)) }
func (k *key) regionSize() uint64     { return binary.LittleEndian.Uint64(k[secretSize:]) }

// pieceRequest is a key, the reach, and ranges of the region. The reach is where the
// whole transfer's furthest extent ends, so that all pieces of a bad one are refused.
type pieceRequest []byte

func startRequest(to []byte, k *key, reach int) pieceRequest {
	return binary.LittleEndian.AppendUint64(append(to[:0], k[:]...), uint64(reach))
}

func (r pieceRequest) add(offset, length int) pieceRequest {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(r, uint64(offset)), uint32(length))
}

func isRequestSize(size int) bool {
	return size >= requestHead && size <= page && (size-requestHead)%rangeSize == 0
}

func (r pieceRequest) key() key    { return key(r) }
func (r pieceRequest) reach() int  { return int(binary.LittleEndian.Uint64(r[keySize:])) }
func (r pieceRequest) ranges() int { return (len(r) - requestHead) / rangeSize }

func (r pieceRequest) at(i int) (offset, length int) {
	record := r[requestHead+i*rangeSize:]
	return int(binary.LittleEndian.Uint64(record)), int(binary.LittleEndian.Uint32(record[8:]))
}

// check gives the size of a request whose ranges lie within its reach.
func (r pieceRequest) check() (size int, ok bool) {
	for i := range r.ranges() {
		offset, length := r.at(i)
		if !within(offset, length, r.reach()) {
			return 0, false
		}
		size += length
	}
	return size, size <= maxPiece && within(0, r.reach(), math.MaxInt)
}

// within cannot overflow.
func within(offset, length, size int) bool {
	return offset >= 0 && length >= 0 && offset <= size && length <= size-offset
}

// verdict is the owner's answer to a request. An accepted read has its data instead.
type verdict uint8

const (
	verdictReady verdict = iota // for the data of a write
	verdictWritten
	verdictNoKey
	verdictOutside
	verdictForbidden
	verdictNoMemory
)

const verdictShift = 8

// pieceHeader is for a frame to the peer that has this number at its receiver.
func pieceHeader(peer uint32, f form, value uint32) header {
	return header{kind: kindGrant, peer: peer, seq: uint32(f), value: value}
}

// dataTag is that of a piece's data, which have a receive of their own.
func dataTag(peer uint32, f form, slot uint32) uint64 {
	return uint64(pieceHeader(peer, f, slot).tag())
}
