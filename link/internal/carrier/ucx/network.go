// Package ucx is the carrier that goes through UCX: shared memory, RDMA or TCP. Each
// pack and each chunk is one UCX message. The socket of the handshake stays open beside
// it, since UCX reports a clean close as a reset, and some deaths late.
package ucx

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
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

// Route is a way to reach peers. Each has a UCX context of its own, because
// UCX's settings belong to the context.
type Route int

// ViaNetwork is RDMA or TCP.
const (
	ViaNetwork Route = iota
	ViaMemory
)

// Network is what one node's connections share.
type Network struct {
	// Host is equal for two processes between which shared memory works, or empty without that.
	Host string
	// HasNetwork reports that there is a ViaNetwork.
	HasNetwork bool

	cfg     ucp.Config
	spin    time.Duration
	hasRDMA bool
	group   *wait.Group
	buffers *recycle.Pool
	joining atomic.Int32 // handshakes that have been given room

	mu       sync.Mutex // taken before any other
	contexts [ViaMemory + 1]*ucp.Context
	shared   []*lane // oldest first
}

// Open checks cfg. The group's waiter polls the connections, for spin, and up to spareBytes of buffers are kept.
func Open(cfg ucp.Config, group *wait.Group, spin time.Duration, spareBytes int) (*Network, error) {
	asGiven, err := ucp.NewContext(cfg) // the routes' own configs would hide its mistakes
	if err != nil {
		return nil, err
	}
	defer asGiven.Close()
	hasMemory, hasNetwork, hasRDMA := (*engine.Context)(asGiven).Reach()
	n := &Network{HasNetwork: hasNetwork, cfg: cfg, spin: spin, hasRDMA: hasRDMA, group: group, buffers: engine.Memory.NewPool(spareBytes)}
	if hasMemory {
		n.Host = hostID()
	}
	n.cfg.Settings = make(map[string]string)
	for name, value := range cfg.Settings {
		n.cfg.Settings[strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "UCX_")] = value
	}
	if len(cfg.Transports) > 0 { // as a setting, it is no error that a route lacks some
		n.cfg.Transports, n.cfg.Settings["TLS"] = nil, strings.ToLower(strings.Join(strings.Fields(strings.Join(cfg.Transports, " ")), ","))
	}
	return n, nil
}

func hostID() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	id := fmt.Append(boot, os.Geteuid())
	for _, kind := range []string{"ipc", "net", "pid"} {
		namespace, _ := os.Readlink("/proc/self/ns/" + kind) // empty on a kernel without them
		id = append(id, namespace...)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(id))
}

var errNoNetwork = errors.New("link: the two nodes share no memory, and this one has no network transport: add tcp to its Transports")

// context needs the network's lock.
func (n *Network) context(via Route) (_ *engine.Context, err error) {
	if n.contexts[via] != nil {
		return (*engine.Context)(n.contexts[via]), nil
	}
	cfg := n.cfg
	cfg.Settings = maps.Clone(cfg.Settings)
	cfg.Settings["SELF_DEVICES"] = ""
	setDefault := func(name, value string) {
		cfg.Settings[name] = cmp.Or(cfg.Settings[name], os.Getenv("UCX_"+name), value)
	}
	switch {
	case via == ViaMemory:
		cfg.Devices, cfg.Settings["NET_DEVICES"] = nil, ""
		// There is a worker for each peer, so it should be small and quiet. The socket shows deaths.
		// Without keepalives, UCX would put its wire-up off until the first large message or the close.
		cfg.Settings["KEEPALIVE_INTERVAL"], cfg.Settings["RESOLVE_REMOTE_EP_ID"] = "inf", "on"
		setDefault("MM_FIFO_SIZE", "64") // 1.22's is 256
		// Whatever is sent has its room at the receiver, so UCX need not ask for that again.
		// With "inf", 1.22 would add a cma lane that nothing uses.
		setDefault("RNDV_THRESH", strconv.Itoa(2*wire.MaxPiece))
		// One segment covers the FIFO and all that a poll takes out of it, so a
		// connection needs no more shared memory once it is made.
		cfg.Settings["MM_RX_BUFS_GROW"] = "96"
	case !n.HasNetwork:
		return nil, errNoNetwork
	default:
		cfg.Settings["SHM_DEVICES"] = ""
	}
	n.contexts[via], err = ucp.NewContext(cfg)
	return (*engine.Context)(n.contexts[via]), err
}

// Admit gives a handshake room under the limits of the process, until it calls done. It
// counts the other handshakes too, and waits if only they are in the way.
func (n *Network) Admit(ctx context.Context) (done func(), err error) {
	const pause = 10 * time.Millisecond
	done = func() { n.joining.Add(-1) }
	for engine.RoomForConnections(int(n.joining.Add(1))) != nil {
		done()
		if err := engine.RoomForConnections(1); err != nil {
			return nil, fmt.Errorf("link: no room for another connection: %w", err)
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
	if n.hasRDMA {
		n.mu.Lock()
		c, err := n.context(ViaNetwork)
		n.mu.Unlock()
		if err == nil { // else no peer can connect either, and is told why
			c.Pin(b)
		}
	}
	return b, nil
}

// Close comes after that of every connection. Blocks that are in use stay valid.
func (n *Network) Close() (err error) {
	for _, c := range n.contexts {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	n.buffers.Close()
	return err
}
