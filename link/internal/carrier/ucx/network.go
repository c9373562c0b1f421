//go:build linux && cgo && !ucxrx_noucx

// Package ucx is the carrier that goes through UCX: shared memory or RDMA. Each
// pack and each chunk is one UCX message. The socket of the handshake stays open beside
// it, since UCX reports a clean close as a reset, and some deaths late.
package ucx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// Network is what one node's connections share.
type Network struct {
	// HasRDMA reports a device.
	HasRDMA bool

	cfg     ucp.Config
	spin    time.Duration
	group   *wait.Group
	buffers *recycle.Pool
	joining atomic.Int32 // handshakes that have been given room

	mu       sync.Mutex                  // taken before any other
	contexts map[wire.Route]*ucp.Context // one for each, because UCX's settings belong to the context
	shared   []*lane                     // oldest first
}

// Reach is the routes that UCX has.
type Reach struct{ Memory, RDMA bool }

// Probe opens no port.
func Probe(cfg ucp.Config) (has Reach, err error) {
	c, err := ucp.NewContext(cfg)
	if err != nil {
		return has, err
	}
	has.Memory, has.RDMA = (*engine.Context)(c).Reach()
	return has, c.Close()
}

// NewNetwork takes a config that has only Settings, spelt as by UCX, and leaves its TCP
// out. The group's waiter polls the connections, for spin. Buffers come from engine.Memory.
func NewNetwork(cfg ucp.Config, hasRDMA bool, group *wait.Group, spin time.Duration, buffers *recycle.Pool) *Network {
	return &Network{HasRDMA: hasRDMA, cfg: cfg, spin: spin, group: group, buffers: buffers, contexts: make(map[wire.Route]*ucp.Context)}
}

// context needs the network's lock.
func (n *Network) context(via wire.Route) (*engine.Context, error) {
	if n.contexts[via] == nil {
		c, err := ucp.NewContext(ucp.Config{Settings: n.settings(via)})
		if err != nil {
			return nil, err
		}
		n.contexts[via] = c
	}
	return (*engine.Context)(n.contexts[via]), nil
}

func (n *Network) settings(via wire.Route) map[string]string {
	settings := maps.Clone(n.cfg.Settings)
	settings["SELF_DEVICES"] = ""
	if via == wire.ViaRDMA {
		settings["SHM_DEVICES"] = ""
		return settings
	}
	setDefault := func(name, value string) {
		settings[name] = cmp.Or(settings[name], os.Getenv("UCX_"+name), value)
	}
	settings["NET_DEVICES"] = ""
	// There is a worker for each peer, so it should be small and quiet. The socket shows deaths.
	// Without keepalives, UCX would put its wire-up off until the first large message or the close.
	settings["KEEPALIVE_INTERVAL"], settings["RESOLVE_REMOTE_EP_ID"] = "inf", "on"
	setDefault("MM_FIFO_SIZE", "64") // 1.22's is 256
	// Whatever is sent has its room at the receiver, so UCX need not ask for that again.
	// With "inf", 1.22 would add a cma lane that nothing uses.
	setDefault("RNDV_THRESH", strconv.Itoa(2*wire.MaxPiece))
	// One segment covers the FIFO and all that a poll takes out of it, so a
	// connection needs no more shared memory once it is made.
	settings["MM_RX_BUFS_GROW"] = "96"
	return settings
}

// Admit gives a handshake room under the limits of the process, until it calls done. It
// counts the other handshakes too, and waits if only they are in the way.
func (n *Network) Admit(ctx context.Context) (done func(), err error) {
	const pause = 10 * time.Millisecond
	done = func() { n.joining.Add(-1) }
	for engine.RoomForConnections(int(n.joining.Add(1))) != nil {
		done()
		if err := engine.RoomForConnections(1); err != nil {
			return nil, fmt.Errorf("no room for another worker: %w", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return done, nil
}

// Register makes p a region. An RDMA device pins it now, since the first transfer
// would otherwise spend up to seconds on that, with a lane's lock held.
func (n *Network) Register(p []byte) (carrier.Region, error) {
	b, err := engine.Borrow(p)
	if err != nil {
		return nil, err
	}
	if n.HasRDMA {
		n.mu.Lock()
		c, err := n.context(wire.ViaRDMA)
		n.mu.Unlock()
		if err == nil { // else no peer can use the device either
			c.Pin(b)
		}
	}
	return b, nil
}

// Close comes after that of every connection.
func (n *Network) Close() (err error) {
	for _, c := range n.contexts {
		err = errors.Join(err, c.Close())
	}
	return err
}
