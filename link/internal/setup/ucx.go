//go:build linux && cgo && !ucxrx_noucx

package setup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/link/internal/carrier/ucx"
	"github.com/ucxrx/ucxrx/link/internal/proof"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

var memory = engine.Memory

// ucxRoutes is a node's shared memory and RDMA, of which it has at least one.
type ucxRoutes struct {
	*ucx.Network
	host     string
	noMemory error // or nil
}

func openUCX(cfg Config, a allowed, buffers *recycle.Pool) (*ucxRoutes, error) {
	// As settings, it is no error that the host or a route lacks some of what they name.
	lenient := ucp.Config{Settings: maps.Clone(cfg.UCX.Settings)}
	lenient.Settings["TLS"] = a.ucx
	if len(cfg.UCX.Devices) > 0 {
		lenient.Settings["NET_DEVICES"] = tuning.List(cfg.UCX.Devices)
	} else if devices, ok := os.LookupEnv("UCX_NET_DEVICES"); ok {
		lenient.Settings["NET_DEVICES"] = cmp.Or(lenient.Settings["NET_DEVICES"], devices)
	}
	probe := lenient
	if !a.socket && len(cfg.UCX.Transports) > 0 {
		probe.Transports, probe.Devices = []string{a.ucx}, cfg.UCX.Devices
	}
	has, err := ucx.Probe(probe)
	if err != nil {
		return nil, err
	}
	r := &ucxRoutes{Network: ucx.NewNetwork(lenient, has.RDMA, cfg.Group, cfg.Spin, buffers)}
	if r.host, err = proof.Host(); err != nil {
		r.noMemory = fmt.Errorf("the host cannot be told from others: %w", err)
	}
	if !has.Memory {
		r.noMemory = errors.New("UCX has no transport for it that it may use")
	}
	if r.noMemory != nil && !has.RDMA {
		return nil, errors.New("UCX has neither shared memory nor an RDMA device that it may use")
	}
	return r, nil
}

// offer adds UCX's routes to a greeting.
func (r *ucxRoutes) offer(greeting *wire.Note) {
	greeting.UCX, greeting.Host = ucp.Version(), r.host
	greeting.Routes[wire.ViaMemory], greeting.Routes[wire.ViaRDMA] = "", ""
	if r.noMemory != nil {
		greeting.Routes[wire.ViaMemory] = r.noMemory.Error()
	}
	if !r.HasRDMA {
		greeting.Routes[wire.ViaRDMA] = "UCX has no device for it that it may use"
	}
}
