// Package wire is link's format: the frames that a carrier moves, and the notes of
// the handshake. It only writes and reads bytes. docs/wire.md describes the same.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrProtocol is documented as link.ErrProtocol.
var ErrProtocol = errors.New("protocol violation")

// Violation is the error for a peer that has broken the protocol.
func Violation(what string) error { return fmt.Errorf("link: %w: %s", ErrProtocol, what) }

// ErrMalformed is the violation of a frame that cannot be read.
var ErrMalformed = Violation("a malformed frame")

// Kind says what a frame means.
type Kind uint8

// Each kind's comment gives its value, and then its payload.
const (
	// These carry the program's bytes. Both sides count calls, which gives their ids.
	Call       Kind = iota + 1 // the tag; a timeout, and the bytes
	StreamCall                 // the same, for a call that has a stream
	Message                    // the tag; the bytes
	Mail                       // the tag of a mailbox that the receiver has opened; the bytes
	ToCallee                   // the id of a call that has a stream; the bytes
	ToCaller                   // the same
	Reply                      // the call's id; the bytes

	// These end a call in another way. Their value is its id.
	Failure  // a code and a text
	TooLarge // the same, because the reply was over the caller's MaxSize
	Cancel   // from the caller, who has given up
	Expire   // the same, because its deadline has passed

	// These are flow control.
	Open          // a mailbox's tag; its window
	Close         // a mailbox's tag
	InboxCredit   // bytes of the inbox's window
	SharedCredit  // bytes of the window that all mailboxes share
	MailboxCredit // nothing; the header of a mailbox's frames, and bytes of its own window
	Dry           // nothing: no SharedCredit comes until the budget has room

	// These move a message in chunks. Their value is the number of the offer.
	Offer    // the header that the message would have, and its size
	Commit   // that header, and a call's timeout: the message takes its place here
	Withdraw // that header
	Decline  // from the receiver; a Denial

	// These move chunks. Their value is a slot of the side that asks.
	Pull    // a Request for a part of an offer
	Read    // a Request for a part of a region
	Write   // the same
	Verdict // an Outcome

	// These end a connection. They have no value.
	Refuse   // how many calls the sender's program sees in all
	Shutdown // the same, from a node that will still answer those
	Goodbye  // no message, call or answer follows

	// These go between the frames of a socket, and are never in a pack.
	Chunk // a ChunkID; the chunk's bytes
	Done  // nothing: its sender has had all of the other side's frames, and sends no more
	Abort // nothing; a text, which says why its sender has dropped the connection
)

const (
	// WordSize is that of a header, and of each number in a payload. Frames are padded to it.
	WordSize = 8
	// MaxWhole is the largest message that goes in one frame. A larger one is offered.
	MaxWhole = 64 << 10
	// MaxPack bounds the frames that are sent together, as one pack. It holds any one frame.
	MaxPack = 2*WordSize + MaxWhole
)

// payloadSizes has each kind's least and most. An unknown kind has none.
var payloadSizes = func() (sizes [256]struct{ least, most int32 }) {
	for k := range sizes {
		sizes[k].most = -1
	}
	set := func(least, most int32, kinds ...Kind) {
		for _, k := range kinds {
			sizes[k].least, sizes[k].most = least, most
		}
	}
	set(0, MaxWhole, Message, Mail, ToCallee, ToCaller, Reply)
	set(WordSize, WordSize+MaxWhole, Call, StreamCall)
	set(codeSize, codeSize+MaxText, Failure, TooLarge)
	set(0, 0, Cancel, Expire, Close, InboxCredit, SharedCredit, Dry, Goodbye)
	set(WordSize, WordSize, Open, Withdraw, Decline, Verdict, Refuse, Shutdown)
	set(2*WordSize, 2*WordSize, MailboxCredit, Offer, Commit)
	set(requestHead, MaxRequest, Pull, Read, Write)
	return sizes
}()

// IsProgramData reports a kind that carries the program's bytes.
func (k Kind) IsProgramData() bool { return k >= Call && k <= Reply }

// IsCall reports a kind whose sender waits for an answer.
func (k Kind) IsCall() bool { return k == Call || k == StreamCall }

// IsPlain reports a message that is no call and no answer.
func (k Kind) IsPlain() bool { return k >= Message && k <= ToCaller }

// IsQueued reports a kind that waits at its receiver until the program takes it.
func (k Kind) IsQueued() bool { return k >= Call && k <= ToCaller }

// ForMailbox reports a kind that is sent within a mailbox's window.
func (k Kind) ForMailbox() bool { return k >= Mail && k <= ToCaller }

// ForStream reports a kind that goes to one end of a stream.
func (k Kind) ForStream() bool { return k == ToCallee || k == ToCaller }

// Header is a frame's kind (the top 8 bits) and value (the low 32). On the wire, the
// size of the payload lies between them.
type Header uint64

const (
	sizeShift = 32
	sizeMask  = 1<<24 - 1
	kindShift = 56
)

// With gives the header of this kind and value.
func (k Kind) With(value uint32) Header { return Header(k)<<kindShift | Header(value) }

// Kind is the header's.
func (h Header) Kind() Kind { return Kind(h >> kindShift) }

// Value is the header's.
func (h Header) Value() uint32 { return uint32(h) }

// Length is how much of a pack a frame with a payload of this size takes.
func Length(size int) int { return WordSize + (size+WordSize-1)&^(WordSize-1) }

// PutHeader begins a frame.
func PutHeader(to []byte, h Header, size int) {
	binary.LittleEndian.PutUint64(to, uint64(h)|uint64(size)<<sizeShift)
}

// Grow adds a frame to a pack that has the capacity, and gives its payload to be filled.
func Grow(pack []byte, h Header, size int) (grown, payload []byte) {
	at := len(pack)
	pack = pack[:at+Length(size)]
	binary.LittleEndian.PutUint64(pack[len(pack)-WordSize:], 0) // the padding
	PutHeader(pack[at:], h, size)
	return pack, pack[at+WordSize:][:size]
}

// Peek gives the header and the payload's size of a frame that Next has passed.
func Peek(frame []byte) (h Header, size int) {
	word := binary.LittleEndian.Uint64(frame)
	return Header(word &^ (sizeMask << sizeShift)), int(word >> sizeShift & sizeMask)
}

// Next is Peek for the rest of a pack that a peer has sent. It reports whether the
// frame is whole, of a known kind, and of a size that suits its kind.
func Next(rest []byte) (h Header, size int, ok bool) {
	if len(rest) < WordSize {
		return 0, 0, false
	}
	h, size = Peek(rest)
	return h, size, h.Kind().Allows(size) && Length(size) <= len(rest)
}

// Allows reports whether a pack may have a frame of this kind, with a payload of this size.
func (k Kind) Allows(size int) bool {
	return size >= int(payloadSizes[k].least) && size <= int(payloadSizes[k].most)
}

// Erase takes the kind from a received frame that is no longer needed, and reports whether it had one.
func Erase(pack []byte, at int) bool {
	kind := &pack[at+kindShift/8]
	had := *kind != 0
	*kind = 0
	return had
}

// Word is the i-th number of a payload.
func Word(payload []byte, i int) uint64 { return binary.LittleEndian.Uint64(payload[i*WordSize:]) }

// PutWord sets the first number of a payload.
func PutWord(payload []byte, n uint64) { binary.LittleEndian.PutUint64(payload, n) }

// Words is room for the payload of a frame that has only numbers.
type Words [2 * WordSize]byte

// Of gives the payload, which is good until the next call.
func (w *Words) Of(numbers ...uint64) []byte {
	for i, n := range numbers {
		binary.LittleEndian.PutUint64(w[i*WordSize:], n)
	}
	return w[:len(numbers)*WordSize]
}
