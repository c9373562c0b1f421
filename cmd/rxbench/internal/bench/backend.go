// Package bench defines what is measured and how, whatever carries the
// messages.
package bench

import (
	"context"
	"sync/atomic"
)

// Backend is one end of a connection under test. It runs whole passes, so that
// no interface call stands between two messages.
type Backend interface {
	// Address is what the other end passes to Connect.
	Address() []byte
	Connect(address []byte) error
	// Transports names what really carries the messages. It is final once a
	// pass has run.
	Transports() []string
	// Drive runs the measuring side of a pass for as long as the meter allows.
	Drive(context.Context, Pass, *Meter) (Tally, error)
	// Answer runs the other side until Drive ends the pass. It adds to pulse as
	// messages arrive, which tells a slow pass from a stuck one.
	Answer(ctx context.Context, p Pass, pulse *atomic.Int64) (Tally, error)
	// Done is closed when the connection fails; Err then says why.
	Done() <-chan struct{}
	Err() error
	Close() error
}

// Opener makes one end. If local is set, both ends are on this machine and
// must keep off the network.
type Opener func(s Setup, local bool) (Backend, error)
