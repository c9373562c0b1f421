package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrRefused is documented as link.ErrRefused.
var ErrRefused = errors.New("refused")

// Note is what the socket carries before any frame: "UCXL", a version byte, a length (4 bytes,
// big-endian) and that much JSON.
type Note struct {
	Type NoteType `json:"type"`

	// These are the greeting, in hello and welcome.
	Name    string           `json:"name,omitempty"`
	MaxSize int              `json:"max_size,omitempty"`
	Routes  map[Route]string `json:"routes,omitempty"` // why each is not offered, or nothing if it is
	UCX     string           `json:"ucx,omitempty"`
	Host    string           `json:"host,omitempty"` // equal where shared memory may work

	// A challenge names the System V segment of the proof.
	Segment int    `json:"segment,omitempty"`
	Token   []byte `json:"token,omitempty"`

	// An address says where the other side's frames are to go.
	Number  uint32 `json:"number,omitempty"`
	Address []byte `json:"address,omitempty"`

	// A pass and a refusal have a reason.
	Reason string `json:"reason,omitempty"`
}

// NoteType says what a note means.
type NoteType string

// Those up to accepted are the handshake, in this order. Each UCX route that is tried has its own from challenge to pass.
const (
	NoteHello     NoteType = "hello"
	NoteWelcome   NoteType = "welcome"
	NoteChallenge NoteType = "challenge"
	NoteProof     NoteType = "proof"
	NoteAddress   NoteType = "address"
	NoteWired     NoteType = "wired"
	NotePass      NoteType = "pass" // in place of any of the route's: on to the next
	NoteAccepted  NoteType = "accepted"
	NoteRefusal   NoteType = "refusal" // in place of any other
	NoteDone      NoteType = "done"    // beside a UCX route: its sender has had all of the other side's frames
)

// Route is a way for frames to go.
type Route string

// The first two are UCX's.
const (
	ViaMemory Route = "memory"
	ViaRDMA   Route = "rdma"
	ViaSocket Route = "socket"
)

// Routes has the best first.
var Routes = []Route{ViaMemory, ViaRDMA, ViaSocket}

// Name is for messages.
func (r Route) Name() string {
	return map[Route]string{ViaMemory: "shared memory", ViaRDMA: "RDMA", ViaSocket: "socket"}[r]
}

const (
	// Magic begins each note.
	Magic   = "UCXL"
	version = 4
	maxNote = 128 << 10

	// MaxName bounds a greeting's name.
	MaxName = 256
	// MaxMaxSize bounds its MaxSize.
	MaxMaxSize = 1 << 40
)

// Bytes is the note as it is sent.
func (n Note) Bytes() []byte {
	n.Reason = CutText(n.Reason, MaxText)
	body, _ := json.Marshal(n) // cannot fail for these types
	body = append(body, '\n')  // so that an HTTP server or proxy refuses it at once, and does not wait for the line's end
	head := binary.BigEndian.AppendUint32(append([]byte(Magic), version), uint32(len(body)))
	return append(head, body...)
}

// WriteNote makes one write.
func WriteNote(w io.Writer, n Note) error {
	_, err := w.Write(n.Bytes())
	return err
}

// Refusal is the error for the reason that the other side has given.
func Refusal(reason string) error { return fmt.Errorf("link: %w: %.*q", ErrRefused, MaxText, reason) }

// ReadNote reads a note of a wanted type, and no byte more. A refusal comes back as an error.
func ReadNote(r io.Reader, want ...NoteType) (n Note, err error) {
	var head [len(Magic) + 5]byte
	if _, err = io.ReadFull(r, head[:len(Magic)]); err != nil {
		return n, err
	}
	if string(head[:len(Magic)]) != Magic {
		return n, Violation("the other side does not speak link: check the address, and that both or neither use TLS")
	}
	if _, err = io.ReadFull(r, head[len(Magic):]); err != nil {
		return n, err
	}
	theirs, size := head[len(Magic)], binary.BigEndian.Uint32(head[len(Magic)+1:])
	if theirs != version {
		return n, Violation(fmt.Sprintf("protocol versions %d and %d differ: upgrade the older ucxrx", theirs, version))
	}
	if size > maxNote {
		return n, Violation(fmt.Sprintf("a note of %d bytes is over the limit of %d", size, maxNote))
	}
	body := make([]byte, size)
	if _, err = io.ReadFull(r, body); err != nil {
		return n, err
	}
	switch err = json.Unmarshal(body, &n); {
	case err != nil:
		return n, Violation("a malformed note")
	case n.Type == NoteRefusal:
		return n, Refusal(n.Reason)
	case !slices.Contains(want, n.Type):
		return n, Violation(fmt.Sprintf("got %.20q in place of %q", n.Type, want[0]))
	}
	return n, nil
}

// CheckGreeting is for a hello or a welcome.
func (n *Note) CheckGreeting() error {
	if len(n.Name) > MaxName || n.MaxSize <= 0 || n.MaxSize > MaxMaxSize {
		return Violation("a name or a size out of range")
	}
	return nil
}
