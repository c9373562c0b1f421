package ucp

import (
	"time"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/engine"
)

// WithoutTakeover switches the takeover timer off, in a process that has no worker yet.
func WithoutTakeover() { engine.Takeover = time.Hour }

// WithUCXMinor is a as a peer on another version of UCX would have made it.
func WithUCXMinor(a Address, minor uint8) Address {
	h, body, _ := address.Open(a)
	h.UCX.Minor = minor
	return address.Seal(h, body)
}

// AsAnotherProgramSeesIt is UCX's own address within a, even if Native would withhold it.
func AsAnotherProgramSeesIt(a Address) Address {
	_, body, _ := address.Open(a)
	return FromNative(body.Native)
}

// Occupy holds a worker's lock, as a long operation does.
func Occupy(w *Worker) (release func()) {
	w.engine().Mutex().Lock()
	return w.engine().Mutex().Unlock
}
