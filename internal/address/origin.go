package address

import (
	"crypto/sha256"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/lifeline"
)

// Origin says where a worker lives. It is part of the address format.
type Origin struct {
	Network  [16]byte // the Place of its network namespace, or zero if that is unknown
	PIDs     uint64   // its PID namespace
	Lifeline lifeline.Name
}

func namespace(kind string) uint64 {
	var st unix.Stat_t
	_ = unix.Stat("/proc/self/ns/"+kind, &st) // zero on a kernel without them
	return st.Ino
}

// Place is equal for two processes that share the running kernel and these kinds of namespace.
func Place(kinds ...string) ([16]byte, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	for _, kind := range kinds {
		id = fmt.Append(id, namespace(kind))
	}
	sum := sha256.Sum256(id)
	return [16]byte(sum[:]), err
}

// Here is the Origin of this process's workers, but for their lifelines.
var Here = sync.OnceValue(func() (o Origin) {
	if network, err := Place("net"); err == nil {
		o = Origin{Network: network, PIDs: namespace("pid")}
	}
	return o
})

// SharesNetwork reports that the worker is known to be in this network namespace.
func (o Origin) SharesNetwork() bool { return o.Network != [16]byte{} && o.Network == Here().Network }
