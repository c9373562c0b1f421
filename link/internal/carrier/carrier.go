// Package carrier is the seam between link and what moves its bytes. A carrier moves
// frames and chunks, each once and all in the order sent. It knows nothing of calls,
// mailboxes or flow control.
package carrier

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Carrier is one connection. Its methods need its Mutex, unless they say otherwise, and
// none waits for the peer but Wait and Finish.
type Carrier interface {
	Frames
	Chunks

	// Mutex is the connection's lock, which others may share. This needs no lock.
	Mutex() *wait.Mutex
	// Member is how a node's group polls the connection.
	Member() *wait.Member
	// Transports names what carries it. This takes the lock itself.
	Transports() []string
	// NewBlock gives memory of at least this size, which has one user.
	NewBlock(size int) (*Block, error)

	// Start begins to hand the sink what arrives.
	Start(Sink)
	// Wait polls and then sleeps, without the lock, until list is woken or ctx ends.
	Wait(ctx context.Context, list *wait.List) error
	// Finish follows the last frame in both directions. It tells the peer that all have
	// arrived, and waits to hear the same.
	Finish(ctx context.Context) error
	// Stop ends all calls of the sink, and all writing to a region that it can.
	Stop()
	// Close follows Stop, without the lock, and frees the connection. The peer is told of any failure.
	Close(failure error)
}

// Frames is the part of a carrier that sends frames. It keeps none of the caller's memory.
type Frames interface {
	// Begin gives a frame of the program's its place, and returns its payload for the caller
	// to fill at once. Unless it joins a burst that is being held back, Push must follow.
	Begin(h wire.Header, size int) (payload []byte, held bool)
	// Push sends that frame. It may then poll, and so call the sink. It reports whether the
	// frame is held back instead, for a fraction of a millisecond, to share a pack with more.
	Push(h wire.Header, size int) (held bool, err error)
	// SendInPlace is both, for a frame of over CopyMax bytes. It does nothing unless that saves a copy.
	SendInPlace(h wire.Header, size int, parts [][]byte) (sent bool, err error)
	// Post sends a frame of link's own, and never calls the sink. A failure reaches Sink.Fail later.
	Post(h wire.Header, payload []byte)
	// Flush says that a burst is over.
	Flush()
	// Backlog is how many bytes of frames the peer has yet to take.
	Backlog() int
}

// CopyMax is the largest frame that is always cheaper to copy.
const CopyMax = 8 << 10

// Chunks is the part of a carrier that moves bulk data, straight from and into their
// memory. A chunk's receiver says where it goes before its sender hears of it.
type Chunks interface {
	// SendChunk sends spans of m. They are in use for as long as Holds says.
	SendChunk(id wire.ChunkID, m *Memory, spans [][]byte) error
	// Expect has the next chunk with this id go into spans of m.
	Expect(id wire.ChunkID, m *Memory, spans [][]byte) error
	// Unexpect undoes that, and reports false if the chunk has begun to come.
	Unexpect(id wire.ChunkID) bool
	// Discard has the rest of an expected chunk dropped, unless a device is writing it.
	Discard(id wire.ChunkID)
	// TakeBack ends the use of m, but for a region that a device reaches in place.
	// What is being sent goes on from a copy, and what is expected is discarded.
	TakeBack(m *Memory)
	// Holds reports whether a chunk is using m.
	Holds(m *Memory) bool
	// AloneFrom is the size from which a span is better off in a chunk of its own.
	AloneFrom() int
}

// Sink takes what a carrier brings. Its functions run under the lock, on whichever goroutine
// has polled, and must not block. If one gives an error, Fail is called with it.
type Sink struct {
	// Pack takes frames, which have not been checked. It calls Keep if it needs them for longer.
	Pack func(*Block) error
	// Chunk is told of an expected chunk, with its size and whether it was discarded.
	Chunk func(id wire.ChunkID, size int, discarded bool) error
	// Drained is told that the peer has taken something which had to wait. It only wakes
	// goroutines, so even a method that never calls the sink may call this.
	Drained func()
	// Fail is told that the connection is broken.
	Fail func(error)
}

// Memory is what the spans of a chunk lie in, and its address identifies it. With
// neither field set, it is the slices of a Send, which are only read.
type Memory struct {
	Region Region
	Block  *Block
}
