package address

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Traits are what two workers must know of each other, however they meet. An address
// holds them, and so does a Greeting.
type Traits struct {
	NativePeers    bool
	Ports          Ports
	ActiveMessages bool
}

// Ports says whom a worker's TCP ports let in.
type Ports uint8

// The kinds of Ports.
const (
	NoPorts Ports = iota
	OpenPorts
	GuardedPorts
)

// ErrNativePeer is for a worker without NativePeers that has met another program.
var ErrNativePeer = errors.New("the peer is another UCX program, or an earlier release of ucxrx: " +
	"set Config.NativePeers to talk to it")

func (t Traits) check(ours Traits) error {
	switch {
	case t.NativePeers != ours.NativePeers:
		return fmt.Errorf("ucp: Config.NativePeers is %t at the peer and %t here: it must be equal at both ends",
			t.NativePeers, ours.NativePeers)
	case t.Ports != ours.Ports && t.Ports != NoPorts && ours.Ports != NoPorts:
		return errors.New("ucp: only one end guards its TCP ports, since the other has turned the fixes off: " +
			"UCXRX_FIXES and the build tag ucxrx_nofixes must be equal at both ends")
	}
	return nil
}

func (t Traits) checkNativePeer() error {
	if !t.NativePeers {
		return fmt.Errorf("ucp: %w", ErrNativePeer)
	}
	return nil
}

// Greeting stands in for the Header where workers meet without an address, as through a
// listener. UCX has room for 64 bits there. Another program's is mostly 0.
type Greeting uint64

// The fields of a Greeting, by their lowest bit. Each reaches up to the next.
const (
	nativePeersBit    = 0
	activeMessagesBit = 1
	portsBit          = 2
	segmentsBit       = 8 // a checksum of the TCP segment sizes
	formatBit         = 32
	magicBit          = 40

	greetingMagic = 'U'<<16 | 'C'<<8 | 'R'
)

// Greeting is that of the worker which has this header.
func (h Header) Greeting() Greeting {
	sizes, _ := binary.Append(nil, binary.LittleEndian, h.Agreed.tcp()) // cannot fail
	segments := Greeting(crc32.Checksum(sizes, castagnoli) << segmentsBit)
	g := greetingMagic<<magicBit | format<<formatBit | segments | Greeting(h.Traits.Ports)<<portsBit
	if h.Traits.NativePeers {
		g |= 1 << nativePeersBit
	}
	if h.Traits.ActiveMessages {
		g |= 1 << activeMessagesBit
	}
	return g
}

func (g Greeting) bits(from, to int) uint64 { return uint64(g) >> from & (1<<(to-from) - 1) }

// FromUcxrx is false for the greeting of another program, of which nothing is known.
func (g Greeting) FromUcxrx() bool { return g>>magicBit == greetingMagic }

// Traits are those of a ucxrx worker.
func (g Greeting) Traits() Traits {
	return Traits{
		NativePeers:    g&(1<<nativePeersBit) != 0,
		Ports:          Ports(g.bits(portsBit, segmentsBit)),
		ActiveMessages: g&(1<<activeMessagesBit) != 0,
	}
}

// CheckPeer is Header's, as far as a greeting tells.
func (g Greeting) CheckPeer(ours Header) error {
	if !g.FromUcxrx() {
		return ours.Traits.checkNativePeer()
	}
	if theirs := g.bits(formatBit, magicBit); theirs != format {
		return formatError("the peer's greeting", uint8(theirs), format)
	}
	if err := g.Traits().check(ours.Traits); err != nil {
		return err
	}
	if g.bits(segmentsBit, formatBit) != ours.Greeting().bits(segmentsBit, formatBit) {
		return errors.New("ucp: TCP_TX_SEG_SIZE or TCP_RX_SEG_SIZE is another at the peer: they must be equal at both ends")
	}
	return nil
}
