package ucp

import "time"

// WithoutTakeover switches the takeover timer off, in a process that has no worker yet.
func WithoutTakeover() { takeover = time.Hour }

// WithUCXMinor is a as a peer on another version of UCX would have made it.
func WithUCXMinor(a Address, minor uint8) Address {
	h, native, _ := a.open()
	h.UCX.Minor = minor
	return sealAddress(h, native)
}

// FailToArm acts as if w, while busy, could not be armed at a few moments from
// now, and reports whether it takes that for a wedge.
func (w *Worker) FailToArm(moments ...time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	start := now()
	for _, d := range moments {
		w.checkWedge(start + d)
		w.settle()
	}
	return w.wedges > 0
}
