package ucp

import "time"

// WithoutTakeover switches the takeover timer off, until restore is called.
func WithoutTakeover() (restore func()) {
	before := takeover
	takeover = time.Hour
	return func() { takeover = before }
}

// WithUCXMinor is a as a peer on another version of UCX would have made it.
func WithUCXMinor(a Address, minor uint8) Address {
	h, native, _ := a.open()
	h.UCX.Minor = minor
	return sealAddress(h, native)
}
