package link

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/ucxrx/ucxrx/ucp"
)

// route is a way to reach peers. Each has a UCX context of its own, because
// UCX's settings belong to the context.
type route int

const (
	viaMemory  route = iota
	viaNetwork       // RDMA or TCP, as configured
	viaFastTCP       // the same, with TCP segments that both ends must share
)

type routes struct {
	cfg       ucp.Config
	host      string // empty without shared memory
	offerFast bool

	mu       sync.Mutex // taken before any other
	contexts [viaFastTCP + 1]*ucp.Context
	shared   [viaFastTCP + 1]*lane
}

func (r *routes) open(cfg ucp.Config) error {
	asGiven, err := ucp.NewContext(cfg) // the routes' own configs would hide its mistakes
	if err != nil {
		return err
	}
	defer asGiven.Close()
	r.cfg = cfg
	r.cfg.Settings = make(map[string]string)
	for name, value := range cfg.Settings {
		r.cfg.Settings[strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "UCX_")] = value
	}
	if len(cfg.Transports) > 0 { // as a setting, it is no error that a route lacks some
		r.cfg.Transports, r.cfg.Settings["TLS"] = nil, strings.ToLower(strings.Join(strings.Fields(strings.Join(cfg.Transports, " ")), ","))
	}
	r.offerFast = true
	for name := range fastSegments() {
		r.offerFast = r.offerFast && r.cfg.Settings[name] == "" && os.Getenv("UCX_"+name) == ""
	}
	if allowsMemory.MatchString(cmp.Or(r.cfg.Settings["TLS"], os.Getenv("UCX_TLS"), "all")) {
		if _, err := r.context(viaMemory); err == nil {
			r.host = hostID()
		}
	}
	return nil
}

// allowsMemory spares a list of transports with no shared memory a trial, whose
// failure UCX would log as an error.
var allowsMemory = regexp.MustCompile(`\^|\b(all|sm|shm|mm|posix|sysv|xpmem)\b`)

// fastSegments leaves out what would also change RDMA.
func fastSegments() map[string]string {
	settings := ucp.FastTCP()
	maps.DeleteFunc(settings, func(name, _ string) bool { return !strings.HasPrefix(name, "TCP_") })
	return settings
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

// choose gives the same answer at both ends.
func (r *routes) choose(theirs note) route {
	switch {
	case r.host != "" && theirs.Host == r.host:
		return viaMemory
	case r.offerFast && theirs.FastTCP:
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
	if via == viaMemory {
		cfg.Devices, cfg.Settings["NET_DEVICES"] = nil, ""
		// There is a worker for each peer, so it should be small and quiet. The socket shows deaths.
		cfg.Settings["KEEPALIVE_INTERVAL"], cfg.Settings["MM_RX_BUFS_GROW"] = "inf", "32"
		cfg.Settings["MM_FIFO_SIZE"] = cmp.Or(cfg.Settings["MM_FIFO_SIZE"], os.Getenv("UCX_MM_FIFO_SIZE"), "64") // 1.22's is 256
	} else {
		cfg.Settings["SHM_DEVICES"] = ""
	}
	if via == viaFastTCP {
		maps.Copy(cfg.Settings, fastSegments())
	}
	if r.contexts[via], err = ucp.NewContext(cfg); err != nil {
		return nil, fmt.Errorf("link: the two nodes share no memory, and this one has no network transport: %w", err)
	}
	return r.contexts[via], nil
}

func (r *routes) close() (err error) {
	for _, c := range r.contexts {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	return err
}
