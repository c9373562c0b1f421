//go:build linux && cgo && !ucxrx_noucx

package testpeer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/ucp"
)

// Label is that of the active message which stands for m: its header is the tag,
// and its id the tag's low bits.
func Label(m Msg, reply bool) ucp.Active {
	return ucp.Active{ID: uint16(m.Tag), Header: binary.LittleEndian.AppendUint64(nil, uint64(m.Tag)), Reply: reply}
}

// Describe undoes Label, and checks the data against Fill.
func Describe(m ucp.ActiveMessage, data []byte) (Msg, error) {
	if len(m.Header()) != 8 {
		return Msg{}, fmt.Errorf("active message %d has the header %q", m.ID(), m.Header())
	}
	tag := ucp.Tag(binary.LittleEndian.Uint64(m.Header()))
	if m.ID() != uint16(tag) || m.Size() != len(data) || !Intact(tag, data) {
		return Msg{}, fmt.Errorf("active message %d has a wrong id, size or bytes", tag)
	}
	return Msg{Tag: tag, Size: len(data)}, nil
}

// EchoActive makes the peer send back each active message that allows a reply.
func (p *Peer) EchoActive() <-chan error { return Go(p.Process, "EchoActive", true, new(bool)) }

func (c *child) EchoActive(bool, *bool) error {
	for ctx := context.Background(); ; {
		m, err := c.worker.Load().RecvActive(ctx)
		if err != nil {
			return err
		}
		data, dataErr := m.Data(ctx)
		ep, senderErr := m.Sender()
		if errors.Join(dataErr, senderErr) == nil {
			_ = ep.SendActive(ctx, ucp.Active{ID: m.ID(), Header: m.Header()}, data) // its sender may go
		}
		m.Release()
	}
}

// Memory is a way to get a Buffer.
type Memory string

// Memories are all of them.
var Memories = []Memory{"mapped", "shared", "registered"}

// New makes a Buffer in that way.
func (kind Memory) New(c *ucp.Context, size int) (*ucp.Buffer, error) {
	switch kind {
	case "shared":
		return c.NewSharedBuffer(size)
	case "registered":
		return c.Register(make([]byte, size))
	}
	return c.NewBuffer(size)
}

// Exposure is a Buffer for a peer to expose, filled for its Msg.
type Exposure struct {
	Kind Memory
	Msg
}

// Expose closes the peer's earlier Buffer, and returns the key to a new one.
func (p *Peer) Expose(e Exposure) ucp.Key { p.t.Helper(); return Call[ucp.Key](p.Process, "Expose", e) }

// Exposed is a copy of that Buffer.
func (p *Peer) Exposed() []byte { p.t.Helper(); return Call[[]byte](p.Process, "Exposed", true) }

func (c *child) Expose(e Exposure, key *ucp.Key) error {
	b, err := e.Kind.New(c.context.Load(), e.Size)
	if err != nil {
		return err
	}
	Fill(e.Tag, b.Bytes())
	*key, err = c.context.Load().Expose(b)
	if old := c.exposed.Swap(b); old != nil {
		err = errors.Join(err, old.Close())
	}
	return err
}

func (c *child) Exposed(_ bool, p *[]byte) error {
	*p = c.exposed.Load().Bytes()
	return nil
}
