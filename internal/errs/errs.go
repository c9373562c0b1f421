// Package errs has the errors that ucp and link share, also in a build without UCX.
package errs

import "errors"

// Package ucp documents these.
var (
	ErrPeerGone = errors.New("peer is gone")
	ErrInFlight = errors.New("the message may still arrive")
)

// Setting is a mistake in what the user has set, which would fail on any host.
type Setting struct{ Cause error }

func (e Setting) Error() string { return e.Cause.Error() }
func (e Setting) Unwrap() error { return e.Cause }
