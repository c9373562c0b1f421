package socket

import (
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// Takeover is the least time that a socket is left unwatched for a goroutine that has polled
// it and may come back. A test makes it endless, to show that no wake-up depends on it.
var Takeover = time.Millisecond

// Network is what one node's sockets share.
type Network struct {
	// Group's waiter polls the connections, for Spin.
	Group *wait.Group
	Spin  time.Duration
	// Buffers must outlast the connections.
	Buffers *recycle.Pool
	// StallTime is link's, from which the time for a frame follows.
	StallTime time.Duration

	watcher watcher
}

// Room fails unless the process can take another connection, and still has something to spare.
func Room() error {
	if err := room.Check(room.Need{}, room.Spare); err != nil {
		return fmt.Errorf("link: no room for another connection: %w", err)
	}
	return nil
}

// Close comes after that of every connection.
func (n *Network) Close() error { return n.watcher.close() }
