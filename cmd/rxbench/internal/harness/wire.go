package harness

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// message has exactly one field set. The leader sends Hello, any number of
// Passes, then Bye; a peer answers with Welcome, a Report for each pass, then
// Bye. Either may send Failure at any time, as its last word.
type message struct {
	Hello   *hello    `json:"hello,omitempty"`
	Welcome *identity `json:"welcome,omitempty"`
	Pass    *Pass     `json:"pass,omitempty"`
	Report  *report   `json:"report,omitempty"`
	Bye     bool      `json:"bye,omitempty"`
	Failure string    `json:"failure,omitempty"`
}

type identity struct {
	UCX     string `json:"ucx_version"`
	Address []byte `json:"address"`
}

type hello struct {
	identity
	Setup Setup `json:"setup"`
}

type report struct {
	Tally      Tally    `json:"tally"`
	Transports []string `json:"transports"`
}

// A frame is the magic, a 16-bit version and a 32-bit length, both big-endian,
// then a message as JSON. The header must never change: it is how unlike
// versions recognise each other.
const (
	magic      = "rxbn"
	version    = 2 // covers the pool's traffic too
	headerSize = len(magic) + 2 + 4
	maxBody    = 256 << 10
)

func writeFrame(w io.Writer, m message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(body) > maxBody {
		return tooLong(uint64(len(body)))
	}
	frame := binary.BigEndian.AppendUint16([]byte(magic), version)
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(body)))
	_, err = w.Write(append(frame, body...))
	return err
}

func readFrame(r io.Reader) (message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message{}, gone(err)
	}
	if string(header[:len(magic)]) != magic {
		return message{}, errors.New("the peer is not rxbench")
	}
	if v := binary.BigEndian.Uint16(header[len(magic):]); v != version {
		return message{}, fmt.Errorf("the peer speaks control version %d, not %d: run the same rxbench on both ends", v, version)
	}
	size := binary.BigEndian.Uint32(header[len(magic)+2:])
	if size > maxBody {
		return message{}, tooLong(uint64(size))
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return message{}, gone(err)
	}
	var m message
	if err := json.Unmarshal(body, &m); err != nil {
		return message{}, fmt.Errorf("malformed control message: %w", err)
	}
	return m, nil
}

func tooLong(size uint64) error {
	return fmt.Errorf("control message of %d bytes is over the limit of %d", size, maxBody)
}

func gone(err error) error { return fmt.Errorf("the peer went away: %w", err) }
