package bulk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

var (
	// ErrAccess is documented as link.ErrAccess.
	ErrAccess = errors.New("access denied")
	// ErrRegionClosed is the error of a transfer whose local region has been closed.
	ErrRegionClosed = fmt.Errorf("link: the local region is closed: %w", ucp.ErrClosed)
)

func accessError(format string, args ...any) error {
	return fmt.Errorf("link: %w: %s", ErrAccess, fmt.Sprintf(format, args...))
}

// Region is some of the program's memory, and what peers may do with it.
type Region struct {
	Key wire.Key

	memory             carrier.Memory
	bytes              []byte
	readable, writable bool
}

// NewRegion gives bytes, which have been registered with the carriers, a key.
func NewRegion(bytes []byte, registered carrier.Region, readable, writable bool) *Region {
	r := &Region{memory: carrier.Memory{Region: registered}, bytes: bytes, readable: readable, writable: writable}
	rand.Read(r.Key[:wire.SecretSize])
	r.Key.SetSize(len(bytes))
	return r
}

// Registered is what NewRegion was given.
func (r *Region) Registered() carrier.Region { return r.memory.Region }

// Regions is the regions that a node has open. It has a lock of its own, which comes last.
type Regions struct {
	// Most is how many there may be.
	Most int

	mu    sync.Mutex
	byKey map[wire.Key]*Region
}

// Add makes r's key work.
func (all *Regions) Add(r *Region) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case r.writable && r.Registered().ReadOnly():
		return fmt.Errorf("%w: the memory is read-only: leave out Writable, or map it with PROT_WRITE", ErrAccess)
	case len(all.byKey) >= all.Most:
		return fmt.Errorf("the node has %d regions, which is the limit: close some, or register more memory in each", all.Most)
	case all.byKey == nil:
		all.byKey = make(map[wire.Key]*Region)
	}
	all.byKey[r.Key] = r
	return nil
}

// Remove revokes r's key.
func (all *Regions) Remove(r *Region) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byKey, r.Key)
}

// find is nil for a key that is unknown or revoked.
func (all *Regions) find(k wire.Key) *Region {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byKey[k]
}

// Close comes after the end of every carrier, so no region is in use.
func (all *Regions) Close() (err error) {
	all.mu.Lock()
	open := slices.Collect(maps.Values(all.byKey))
	all.byKey = nil
	all.mu.Unlock()
	for _, r := range open {
		err = errors.Join(err, r.Registered().Close())
	}
	return err
}
