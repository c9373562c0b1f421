package bulk

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Offer is a message that its receiver pulls, once it has the room. Its sender then
// commits it, which gives it its place among the frames, or else withdraws it.
type Offer struct {
	// Err is why the message cannot go.
	Err error

	header wire.Header
	number uint32
	size   int
	wake   func()
	memory carrier.Memory

	parts  [][]byte // a copy of the sender's list
	left   [][]byte // what has not been pulled
	served int
	begun  bool
}

// An Offer may end with one of these as its Err, and its Send has then not failed.
var (
	ErrUnwanted = errors.New("link: the reply's call has ended")
	ErrMoved    = errors.New("link: the message's mailbox has opened or closed")
)

// Begun reports that the receiver has found room.
func (o *Offer) Begun() bool { return o.begun }

// Served reports that every chunk is on its way.
func (o *Offer) Served() bool { return o.begun && o.served == o.size }

// Offer offers a message, and calls wake as that proceeds. Its sender must Retire it.
func (m *Mover) Offer(h wire.Header, size int, parts [][]byte, wake func()) *Offer {
	o := m.spares.Get()
	m.numbered++
	o.header, o.number, o.size, o.wake = h, m.numbered, size, wake
	o.parts = append(o.parts, parts...)
	o.left = o.parts
	m.offers[o.number] = o
	m.carrier.Post(wire.Offer.With(o.number), m.words.Of(uint64(h), uint64(size)))
	return o
}

// Commit gives an offer that has been Served its place among the frames.
func (m *Mover) Commit(o *Offer, t wire.Timeout) {
	delete(m.offers, o.number)
	m.carrier.Post(wire.Commit.With(o.number), m.words.Of(uint64(o.header), uint64(t)))
}

// InUse reports that the carrier is still reading the sender's memory.
func (m *Mover) InUse(o *Offer) bool { return m.carrier.Holds(&o.memory) }

// Retire withdraws o unless it has been committed, and takes the sender's memory back.
func (m *Mover) Retire(o *Offer) {
	m.withdraw(o)
	m.carrier.TakeBack(&o.memory)
	clear(o.parts)
	*o = Offer{parts: o.parts[:0]}
	m.spares.Put(o)
}

func (m *Mover) withdraw(o *Offer) {
	if m.offers[o.number] == o {
		delete(m.offers, o.number)
		m.carrier.Post(wire.Withdraw.With(o.number), m.words.Of(uint64(o.header)))
	}
}

// Move withdraws the offer with this header, if there is one, since its mailbox has closed.
// That cannot wait for its sender, or the next mailbox with that tag could have two.
func (m *Mover) Move(h wire.Header) {
	for _, o := range m.offers {
		if o.header == h {
			m.fail(o, ErrMoved)
		}
	}
}

func (m *Mover) fail(o *Offer, err error) {
	m.withdraw(o)
	o.Err = err
	o.wake()
}

// serveOffer sends the next part of an offer. The receiver pulls them in order.
func (m *Mover) serveOffer(slot uint32, request wire.Request, size int) error {
	o := m.offers[request.Offer()]
	if o == nil { // it has been withdrawn
		m.answer(slot, wire.NoKey)
		return nil
	}
	if size > o.size-o.served {
		return errOutOfTurn
	}
	m.spans = iov.AppendFront(m.spans[:0], o.left, size)
	o.left = iov.Skip(o.left, size)
	if err := m.carrier.SendChunk(wire.ChunkOf(wire.Pull, slot), &o.memory, m.spans); isFatal(err) {
		return err
	} else if err != nil {
		m.fail(o, err)
		m.answer(slot, wire.Unserved)
		return nil
	}
	first := !o.begun
	o.begun = true
	o.served += size
	m.Pulled += uint64(size)
	if first || o.Served() {
		o.wake()
	}
	return nil
}

var shortages = map[wire.Denial]error{
	wire.NoMemory: unix.ENOMEM, wire.NoMappings: room.ErrMappings, wire.NoAddressSpace: room.ErrAddressSpace,
}

// Shortage names, for the sender, what kept a message from getting its buffer.
func Shortage(err error) wire.Denial {
	for _, d := range []wire.Denial{wire.NoMappings, wire.NoAddressSpace} {
		if errors.Is(err, shortages[d]) {
			return d
		}
	}
	return wire.NoMemory
}

func (m *Mover) hearDecline(number uint32, d wire.Denial) {
	switch o := m.offers[number]; {
	case o == nil: // it has been withdrawn or committed
	case o.header.Kind() == wire.Reply:
		m.fail(o, ErrUnwanted)
	default:
		m.fail(o, fmt.Errorf("link: peer %q has no memory for %d bytes, which were not sent: %w",
			m.peerName, o.size, cmp.Or(shortages[d], shortages[wire.NoMemory])))
	}
}
