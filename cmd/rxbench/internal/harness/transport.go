package harness

import (
	"fmt"
	"strings"
)

// Transport is a family of UCX transports.
type Transport string

// The families that a user can ask for.
const (
	SHM  Transport = "shm"
	TCP  Transport = "tcp"
	RDMA Transport = "rdma"
	Auto Transport = "auto"
)

// Transports lists every Transport.
var Transports = []Transport{SHM, TCP, RDMA, Auto}

// Verify fails unless all that UCX chose belongs to t. UCX falls back in
// silence, and figures under the wrong heading are worse than none.
func (t Transport) Verify(chosen []string) error {
	if t == Auto {
		return nil
	}
	if len(chosen) == 0 {
		return fmt.Errorf("asked for %s, but UCX does not say what it chose", t)
	}
	for _, name := range chosen {
		if family, _ := Family(name); family != t {
			return fmt.Errorf("asked for %s, but UCX chose %s", t, strings.Join(chosen, "+"))
		}
	}
	return nil
}

// Family returns the family that one of UCX's names belongs to, or "", and
// whether the name stands for all of it.
func Family(name string) (family Transport, whole bool) {
	kind, _, _ := strings.Cut(name, "_")
	switch kind {
	case "sm", "mm", "posix", "sysv", "cma", "knem", "xpmem":
		return SHM, name == "sm"
	case "tcp", "tls":
		return TCP, name == "tcp"
	case "ib", "roce", "rc", "dc", "ud", "srd":
		return RDMA, name == "ib"
	case "all":
		return Auto, name == "all"
	}
	return "", false
}
