package link

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/ucxrx/ucxrx/ucp"
)

// A note is what the socket carries: "UCXL", a version byte, a length (4 bytes,
// big-endian) and that much JSON. Unknown fields are ignored.
type note struct {
	Type noteType `json:"type"`

	// hello and welcome
	Name    string `json:"name,omitempty"`
	UCX     string `json:"ucx,omitempty"`
	MaxSize int    `json:"max_size,omitempty"`
	Host    string `json:"host,omitempty"` // equal where shared memory works
	FastTCP bool   `json:"fast_tcp,omitempty"`
	Calls   bool   `json:"calls,omitempty"`   // it knows timeouts, cancels, failures and the shutdown note
	Regions bool   `json:"regions,omitempty"` // it serves pieces

	// welcome and ready
	Number  uint32      `json:"number,omitempty"` // for the other side's frames
	Address ucp.Address `json:"address,omitempty"`

	// refusal; and welcome, if the server has run out of shared memory
	Reason string `json:"reason,omitempty"`

	// goodbye: what its sender has sent in all
	Frames  uint64 `json:"frames,omitempty"`
	Replies uint64 `json:"replies,omitempty"`

	// shutdown, and the goodbye of a node that is closing
	Seen     *uint64 `json:"seen,omitempty"` // how many calls its program gets in all
	Shutdown bool    `json:"shutdown,omitempty"`
}

type noteType string

const (
	noteHello    noteType = "hello"
	noteWelcome  noteType = "welcome"
	noteReady    noteType = "ready"
	noteAccepted noteType = "accepted"
	noteRefusal  noteType = "refusal"
	noteShutdown noteType = "shutdown"
	noteGoodbye  noteType = "goodbye"
	noteDone     noteType = "done"
)

const (
	noteMagic   = "UCXL"
	wireVersion = 1
	maxNote     = 128 << 10
	maxReason   = 1 << 10
)

func writeNote(w io.Writer, n note) error {
	body, err := json.Marshal(n)
	if err == nil {
		head := binary.BigEndian.AppendUint32(append([]byte(noteMagic), wireVersion), uint32(len(body)))
		_, err = w.Write(append(head, body...))
	}
	return err
}

// readNote reads a note of a wanted type. A refusal comes back as an error.
func readNote(r io.Reader, want ...noteType) (n note, err error) {
	var head [len(noteMagic) + 5]byte
	if _, err = io.ReadFull(r, head[:len(noteMagic)]); err != nil {
		return n, err
	}
	if string(head[:len(noteMagic)]) != noteMagic {
		return n, violation("the other side does not speak link: check the address, and that both or neither use TLS")
	}
	if _, err = io.ReadFull(r, head[len(noteMagic):]); err != nil {
		return n, err
	}
	version, size := head[len(noteMagic)], binary.BigEndian.Uint32(head[len(noteMagic)+1:])
	if version != wireVersion {
		return n, violation(fmt.Sprintf("protocol versions %d and %d differ: upgrade the older ucxrx", version, wireVersion))
	}
	if size > maxNote {
		return n, violation(fmt.Sprintf("a note of %d bytes is over the limit of %d", size, maxNote))
	}
	body := make([]byte, size)
	if _, err = io.ReadFull(r, body); err != nil {
		return n, err
	}
	switch err = json.Unmarshal(body, &n); {
	case err != nil:
		return n, violation("a malformed note")
	case n.Type == noteRefusal:
		return n, fmt.Errorf("link: %w: %.*q", ErrRefused, maxReason, n.Reason)
	case !slices.Contains(want, n.Type):
		return n, violation(fmt.Sprintf("got %.20q in place of %q", n.Type, want[0]))
	}
	return n, nil
}
