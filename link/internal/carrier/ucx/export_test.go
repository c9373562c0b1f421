//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// SameLane reports whether two connections share a worker.
func SameLane(a, b *Conn) bool { return a.lane == b.lane }

// WearOut leaves c's lane good for this many more connections.
func WearOut(c *Conn, more int64) { c.lane.wear.Store(mostWear - more*connWear) }

// RawMessage bypasses the sender's rules.
type RawMessage struct {
	what  uint8
	place uint32
	size  int
}

// Violations are ways to break the carrier's own protocol.
var Violations = map[string][]RawMessage{
	"gap":           {{place: mostEarly}},
	"repeat":        {{place: 5}, {place: 5}},
	"large pack":    {{what: largePack, size: wire.MaxPack + 1}},
	"unasked read":  {{what: firstChunk, size: 8}},
	"unasked write": {{what: firstChunk + wire.Slots, size: 1 << 20}},
}

// SendRaw sends them.
func SendRaw(ctx context.Context, c *Conn, messages []RawMessage) (err error) {
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	for _, m := range messages {
		err = errors.Join(err, c.ep.SendLocked(ctx, newTag(c.peerNumber, m.what, m.place), make([]byte, m.size)))
	}
	return err
}

// SendUntagged sends what a receive that fails at once looks like: an error, and a tag of 0.
func SendUntagged(ctx context.Context, c *Conn) error {
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	return c.ep.SendLocked(ctx, 0, make([]byte, 2*smallPackSize))
}
