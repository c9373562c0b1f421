package link

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/ucp"
)

// route is a way to reach peers. Each has a UCX context of its own, because
// UCX's settings belong to the context.
type route int

const (
	viaNetwork route = iota // RDMA or TCP, where either end has set a segment size
	viaFastTCP              // the same, with ucp's large TCP segments
	viaMemory
)

type routes struct {
	cfg        ucp.Config
	host       string // empty without shared memory
	hasNetwork bool
	hasRDMA    bool
	offerFast  bool
	contexts   [viaMemory + 1]*ucp.Context // guarded by the mutex of the node's lanes
}

var errNoNetwork = errors.New("link: the two nodes share no memory, and this one has no network transport: add tcp to its Transports")

func (r *routes) open(cfg ucp.Config) error {
	asGiven, err := ucp.NewContext(cfg) // the routes' own configs would hide its mistakes
	if err != nil {
		return err
	}
	defer asGiven.Close()
	hasMemory, hasNetwork, hasRDMA := (*engine.Context)(asGiven).Reach()
	if hasMemory {
		r.host = hostID()
	}
	r.cfg, r.hasNetwork, r.hasRDMA = cfg, hasNetwork, hasRDMA
	r.cfg.Settings = make(map[string]string)
	for name, value := range cfg.Settings {
		r.cfg.Settings[strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "UCX_")] = value
	}
	if len(cfg.Transports) > 0 { // as a setting, it is no error that a route lacks some
		r.cfg.Transports, r.cfg.Settings["TLS"] = nil, strings.ToLower(strings.Join(strings.Fields(strings.Join(cfg.Transports, " ")), ","))
	}
	r.offerFast = true
	for name := range tuning.LargeSegments() {
		r.offerFast = r.offerFast && r.cfg.Settings[name] == "" && os.Getenv("UCX_"+name) == ""
	}
	return nil
}

// hostID is equal for two processes between which UCX's shared memory works.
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

// chooseRoute gives the same answer at both ends.
func chooseRoute(hello, welcome note) route {
	switch {
	case hello.Host != "" && hello.Host == welcome.Host:
		return viaMemory
	case hello.FastTCP && welcome.FastTCP:
		return viaFastTCP
	default:
		return viaNetwork
	}
}

func (r *routes) context(via route) (_ *ucp.Context, err error) {
	if r.contexts[via] != nil {
		return r.contexts[via], nil
	}
	cfg := r.cfg
	cfg.Settings = maps.Clone(cfg.Settings)
	cfg.Settings["SELF_DEVICES"] = ""
	setDefault := func(name, value string) {
		cfg.Settings[name] = cmp.Or(cfg.Settings[name], os.Getenv("UCX_"+name), value)
	}
	switch {
	case via == viaMemory:
		cfg.Devices, cfg.Settings["NET_DEVICES"] = nil, ""
		// There is a worker for each peer, so it should be small and quiet. The socket shows deaths.
		// Without keepalives, UCX would put its wire-up off until the first large message or the close.
		cfg.Settings["KEEPALIVE_INTERVAL"], cfg.Settings["RESOLVE_REMOTE_EP_ID"] = "inf", "on"
		setDefault("MM_FIFO_SIZE", "64") // 1.22's is 256
		// One segment covers the FIFO and all that a poll takes out of it, so a
		// connection needs no more shared memory once it is made.
		cfg.Settings["MM_RX_BUFS_GROW"] = "96"
	case !r.hasNetwork:
		return nil, errNoNetwork
	default:
		cfg.Settings["SHM_DEVICES"] = ""
	}
	if via == viaNetwork && r.offerFast { // the peer has set a size, which is most likely UCX's own
		cfg.Settings["TCP_TX_SEG_SIZE"] = "8k"
	}
	r.contexts[via], err = ucp.NewContext(cfg)
	return r.contexts[via], err
}

func (r *routes) close() (err error) {
	for _, c := range r.contexts {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	return err
}
