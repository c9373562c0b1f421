package address

import (
	"bytes"
	"encoding/binary"
)

// UCX chooses shared memory for any peer in its IPC namespace, even where the
// user or the network namespace keeps that from working. So a worker adds a second
// address, without shared memory. It follows UCX's own, where older readers pass
// it to UCX, which ignores what comes after an address.

// Body is what the envelope holds.
type Body struct {
	Native  []byte
	Network []byte // with network transports alone; empty unless the worker has both kinds
}

// networkMark ends a body with a Network, after its size in 4 bytes.
const networkMark = "UCXRnet1"

func (b Body) appendTo(a []byte) []byte {
	a = append(a, b.Native...)
	if len(b.Network) > 0 {
		a = binary.LittleEndian.AppendUint32(append(a, b.Network...), uint32(len(b.Network)))
		a = append(a, networkMark...)
	}
	return a
}

func parseBody(p []byte) Body {
	end := len(p) - len(networkMark) - 4
	if end > 0 && bytes.HasSuffix(p, []byte(networkMark)) {
		if start := end - int(binary.LittleEndian.Uint32(p[end:])); start > 0 {
			return Body{Native: p[:start], Network: p[start:end]}
		}
	}
	return Body{Native: p}
}

// Choose gives the address that UCX should connect to.
func (b Body) Choose(o Origin) []byte {
	if len(b.Network) > 0 && (!o.SharesNetwork() || o.otherUser()) {
		return b.Network
	}
	return b.Native
}
