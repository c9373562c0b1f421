package pages

import "sync/atomic"

// Users counts the operations that use some memory, and refuses new ones after Close.
type Users struct{ state atomic.Int64 }

const closed = 1 << 62

// Add reports false after Close.
func (u *Users) Add() bool {
	for {
		state := u.state.Load()
		if state&closed != 0 {
			return false
		}
		if u.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

// Done undoes Add, and reports whether that was the last user after Close.
func (u *Users) Done() bool { return u.state.Add(-1) == closed }

// Close gives how many users there are, and whether this was its first call.
func (u *Users) Close() (users int, first bool) {
	before := u.state.Or(closed)
	return int(before &^ closed), before&closed == 0
}

// Closed reports whether Close has been called.
func (u *Users) Closed() bool { return u.state.Load()&closed != 0 }
