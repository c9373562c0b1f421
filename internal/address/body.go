package address

import (
	"bytes"
	"encoding/binary"
)

// Body is what the envelope holds. All else follows UCX's own address, where older
// readers pass it to UCX, which ignores what comes after an address.
type Body struct {
	Native   []byte
	Features Features
	// UCX chooses shared memory for any peer in its IPC namespace, even where the user
	// or the network namespace keeps that from working. So a worker with both kinds of
	// transport adds this second address, without shared memory.
	Network []byte
}

// Features are what a worker takes besides tagged messages. It has a fixed size.
type Features struct {
	RMA            Owner // zero without RMA
	ActiveMessages bool
}

// Owner is a random number that tells one context's keys from another's.
type Owner uint64

const (
	featuresMark = "UCXRuse1" // follows Features, unless they are zero
	networkMark  = "UCXRnet1" // follows a Network and its size in 4 bytes
)

func (b Body) appendTo(a []byte) []byte {
	a = append(a, b.Native...)
	if b.Features != (Features{}) {
		a, _ = binary.Append(a, binary.LittleEndian, b.Features) // cannot fail
		a = append(a, featuresMark...)
	}
	if len(b.Network) > 0 {
		a = binary.LittleEndian.AppendUint32(append(a, b.Network...), uint32(len(b.Network)))
		a = append(a, networkMark...)
	}
	return a
}

func parseBody(p []byte) (b Body) {
	end := len(p) - len(networkMark) - 4
	if end > 0 && bytes.HasSuffix(p, []byte(networkMark)) {
		if start := end - int(binary.LittleEndian.Uint32(p[end:])); start > 0 {
			p, b.Network = p[:start], p[start:end]
		}
	}
	start := len(p) - len(featuresMark) - binary.Size(b.Features)
	if start > 0 && bytes.HasSuffix(p, []byte(featuresMark)) {
		_, _ = binary.Decode(p[start:], binary.LittleEndian, &b.Features) // cannot fail
		p = p[:start]
	}
	b.Native = p
	return b
}

// Choose gives the address that UCX should connect to.
func (b Body) Choose(o Origin) []byte {
	if len(b.Network) > 0 && (!o.SharesNetwork() || o.otherUser()) {
		return b.Network
	}
	return b.Native
}
