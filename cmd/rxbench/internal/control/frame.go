package control

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A frame is the magic, a 16-bit version and a 32-bit length, both big-endian,
// then a Message as JSON. The header must never change: it is how unlike
// versions recognise each other.
const (
	magic      = "rxbn"
	version    = 1 // covers the back ends' traffic too
	headerSize = len(magic) + 2 + 4
	maxBody    = 256 << 10
)

func writeFrame(w io.Writer, m Message) error {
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

func readFrame(r io.Reader) (Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Message{}, gone(err)
	}
	if string(header[:len(magic)]) != magic {
		return Message{}, errors.New("the peer is not rxbench")
	}
	if v := binary.BigEndian.Uint16(header[len(magic):]); v != version {
		return Message{}, fmt.Errorf("the peer speaks control version %d, not %d: run the same rxbench on both ends", v, version)
	}
	size := binary.BigEndian.Uint32(header[len(magic)+2:])
	if size > maxBody {
		return Message{}, tooLong(uint64(size))
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return Message{}, gone(err)
	}
	var m Message
	if err := json.Unmarshal(body, &m); err != nil {
		return Message{}, fmt.Errorf("malformed control message: %w", err)
	}
	return m, nil
}

func tooLong(size uint64) error {
	return fmt.Errorf("control message of %d bytes is over the limit of %d", size, maxBody)
}

func gone(err error) error { return fmt.Errorf("the peer went away: %w", err) }
