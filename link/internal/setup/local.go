package setup

import (
	"errors"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/errs"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/carrier/socket"
	"github.com/ucxrx/ucxrx/ucp"
)

// Config is a part of link's, with the defaults filled in.
type Config struct {
	Name              string
	UCX               ucp.Config
	AllowPlainRDMA    bool
	MaxSize, MaxBytes int
	Spin, StallTime   time.Duration
	// Group's waiter polls the connections.
	Group *wait.Group
}

// Local is this node's part in its handshakes, and what its carriers share.
type Local struct {
	cfg     Config
	allowed allowed
	sockets socket.Network
	ucx     *ucxRoutes // or nil
	noUCX   error      // why that is nil
}

// Open fails for a mistake in cfg, or if that leaves no route. Any other failure of UCX leaves the socket.
func Open(cfg Config) (_ *Local, err error) {
	if cfg.UCX.Settings, err = tuning.Respell(cfg.UCX.Settings); err != nil {
		return nil, err
	}
	l := &Local{cfg: cfg}
	if l.allowed, err = readTransports(cfg.UCX); err != nil {
		return nil, err
	}
	buffers := memory.NewPool(cfg.MaxBytes)
	l.sockets = socket.Network{Group: cfg.Group, Spin: cfg.Spin, Buffers: buffers, StallTime: cfg.StallTime}
	if l.allowed.ucx == "" {
		l.noUCX = errors.New(l.allowed.given)
	} else {
		l.ucx, l.noUCX = openUCX(cfg, l.allowed, buffers)
	}
	switch {
	case errors.As(l.noUCX, new(errs.Setting)):
		return nil, l.noUCX
	case l.noUCX != nil && !l.allowed.socket:
		return nil, fmt.Errorf("link: %s, which leaves no route: add tcp, for the socket: %w", l.allowed.given, l.noUCX)
	}
	return l, nil
}

// Register makes p a region of all the carriers.
func (l *Local) Register(p []byte) (carrier.Region, error) {
	if l.ucx == nil {
		return carrier.NewRegion(p)
	}
	return l.ucx.Register(p)
}

// Close comes after that of every connection. Blocks that are in use stay valid.
func (l *Local) Close() (err error) {
	if l.ucx != nil {
		err = l.ucx.Close()
	}
	err = errors.Join(err, l.sockets.Close())
	l.sockets.Buffers.Close()
	return err
}
