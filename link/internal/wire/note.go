package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ErrRefused is link's.
var ErrRefused = errors.New("refused")

// Note is what the socket carries: "UCXL", a version byte, a length (4 bytes,
// big-endian) and that much JSON.
type Note struct {
	Type NoteType `json:"type"`

	// These are the greeting, in hello and welcome.
	Name    string `json:"name,omitempty"`
	UCX     string `json:"ucx,omitempty"`
	MaxSize int    `json:"max_size,omitempty"`
	Host    string `json:"host,omitempty"` // equal where shared memory works

	// Welcome and ready say where the other side's frames are to go.
	Number  uint32 `json:"number,omitempty"`
	Address []byte `json:"address,omitempty"`

	// A refusal has a reason, as does the welcome of a server that has run out of shared memory.
	Reason string `json:"reason,omitempty"`
}

// NoteType says what a note means.
type NoteType string

// The first four are the handshake, in this order.
const (
	NoteHello    NoteType = "hello"
	NoteWelcome  NoteType = "welcome"
	NoteReady    NoteType = "ready"
	NoteAccepted NoteType = "accepted"
	NoteRefusal  NoteType = "refusal" // in place of any other
	NoteDone     NoteType = "done"    // its sender has had all of the other side's frames
)

const (
	magic   = "UCXL"
	version = 2
	maxNote = 128 << 10

	// MaxName bounds a greeting's name.
	MaxName = 256
	// MaxMaxSize bounds its MaxSize.
	MaxMaxSize = 1 << 40
)

// WriteNote makes one write.
func WriteNote(w io.Writer, n Note) error {
	body, err := json.Marshal(n)
	if err == nil {
		head := binary.BigEndian.AppendUint32(append([]byte(magic), version), uint32(len(body)))
		_, err = w.Write(append(head, body...))
	}
	return err
}

// ReadNote reads a note of the wanted type. A refusal comes back as an error.
func ReadNote(r io.Reader, want NoteType) (n Note, err error) {
	var head [len(magic) + 5]byte
	if _, err = io.ReadFull(r, head[:len(magic)]); err != nil {
		return n, err
	}
	if string(head[:len(magic)]) != magic {
		return n, Violation("the other side does not speak link: check the address, and that both or neither use TLS")
	}
	if _, err = io.ReadFull(r, head[len(magic):]); err != nil {
		return n, err
	}
	theirs, size := head[len(magic)], binary.BigEndian.Uint32(head[len(magic)+1:])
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
		return n, fmt.Errorf("link: %w: %.*q", ErrRefused, MaxText, n.Reason)
	case n.Type != want:
		return n, Violation(fmt.Sprintf("got %.20q in place of %q", n.Type, want))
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
