package socket

import "encoding/binary"

// records follows the bounds of TLS's records, which crypto/tls does not show.
type records struct {
	head  [5]byte // a type, a version and the length
	have  int     // of head
	left  int     // of the record's body
	ended int
}

func (r *records) inMidRecord() bool { return r.have > 0 }

// follow takes the next bytes of the socket.
func (r *records) follow(p []byte) {
	for len(p) > 0 {
		if r.have < len(r.head) {
			n := copy(r.head[r.have:], p)
			r.have, p = r.have+n, p[n:]
			r.left = int(binary.BigEndian.Uint16(r.head[3:]))
		}
		n := min(len(p), r.left)
		r.left, p = r.left-n, p[n:]
		if r.have == len(r.head) && r.left == 0 {
			r.have = 0
			r.ended++
		}
	}
}
