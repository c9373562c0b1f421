package harness

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// message has exactly one field set. The leader sends Hello, any number of
// Passes, then Bye; a peer answers with Welcome and a Report for each pass.
// Either may send Failure at any time, as its last word.
type message struct {
	Hello   *hello `json:"hello,omitempty"`
	Welcome *hello `json:"welcome,omitempty"`
	Pass    *Pass  `json:"pass,omitempty"`
	Report  *Tally `json:"report,omitempty"`
	Bye     bool   `json:"bye,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// hello introduces an end. Only the leader's has a Setup.
type hello struct {
	UCX     string `json:"ucx_version"`
	Address []byte `json:"address"`
	Setup   Setup  `json:"setup,omitzero"`
}

// header comes before each message's JSON, in big-endian. It must never change: it is how unlike
// versions recognise each other.
type header struct {
	Magic   [4]byte
	Version uint16
	Size    uint32
}

var magic = [4]byte([]byte("rxbn"))

const (
	version = 3 // covers the pool's traffic too
	maxBody = 256 << 10
)

func writeFrame(w io.Writer, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	frame, _ := binary.Append(nil, binary.BigEndian, header{magic, version, uint32(len(body))}) // its size is fixed
	_, err = w.Write(append(frame, body...))
	return err
}

func readFrame(r io.Reader) (m message, _ error) {
	var h header
	switch err := binary.Read(r, binary.BigEndian, &h); {
	case err != nil:
		return m, gone(err)
	case h.Magic != magic:
		return m, errors.New("the peer is not rxbench")
	case h.Version != version:
		return m, fmt.Errorf("the peer speaks control version %d, not %d: run the same rxbench on both ends", h.Version, version)
	case h.Size > maxBody:
		return m, fmt.Errorf("control message of %d bytes is over the limit of %d", h.Size, maxBody)
	}
	body := make([]byte, h.Size)
	if _, err := io.ReadFull(r, body); err != nil {
		return m, gone(err)
	}
	if err := json.Unmarshal(body, &m); err != nil {
		return m, fmt.Errorf("malformed control message: %w", err)
	}
	return m, nil
}

func gone(err error) error { return fmt.Errorf("the peer went away: %w", err) }
