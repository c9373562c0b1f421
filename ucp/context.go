//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/errs"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Context owns UCX's transports and the background loop of its workers. Most
// programs need one.
type Context engine.Context

func (c *Context) engine() *engine.Context { return (*engine.Context)(c) }

// NewContext opens the transports that cfg selects. The first call also installs
// the work-arounds inside UCX, unless UCXRX_FIXES=n.
//
// A UCX_ variable that is mistyped, or that leaves this host no network, is an error. Lesser
// mistakes, and an RDMA device that will not be used, are warnings to the logger of SetLogger.
func NewContext(cfg Config) (*Context, error) {
	if err := checkVersion(); err != nil {
		return nil, err
	}
	if _, err := ucx.Start(); err != nil {
		return nil, errs.Setting{Cause: fmt.Errorf("ucp: %w", err)}
	}
	resolved, network, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	c, ucxLog, err := engine.NewContext(resolved)
	if err != nil {
		return nil, err
	}
	if err := network.checkResult(c, ucxLog); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.Warn(network.warnings...)
	return (*Context)(c), nil
}

// Close closes the workers, all at once, and then the context. Buffers and
// held messages stay valid. Later calls wait for the first and return nil.
func (c *Context) Close() error { return c.engine().Close() }

// Version is the version of the UCX library that is loaded, such as "1.13.1".
func Version() string { return ucx.Loaded().String() }

// checkVersion refuses a library older than the headers, which the loader
// accepts in silence because the file has the same name.
func checkVersion() error {
	if v := ucx.Loaded(); v.Major != ucx.Built.Major || v.Minor < ucx.Built.Minor {
		return fmt.Errorf("ucp: built against UCX %d.%d, but UCX %v is loaded: "+
			"point LD_LIBRARY_PATH at the newer one, or rebuild", ucx.Built.Major, ucx.Built.Minor, v)
	}
	return nil
}

// SetLogger sends the log of UCX's work for this module to l. Until then, or with
// nil, it is dropped. UCX_LOG_LEVEL sets how much UCX says.
//
// The logger runs on a goroutine of its own. If it falls 64 KiB behind, records
// are dropped, and the next one has their count in the attribute "dropped".
func SetLogger(l *slog.Logger) { engine.Logger.Store(l) }
