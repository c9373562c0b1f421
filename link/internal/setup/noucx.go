//go:build !linux || !cgo || ucxrx_noucx

package setup

import (
	"context"
	"errors"
	"time"

	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

var memory = pages.Kernel

var errNoUCX = errors.New("the program was built without UCX, which needs Linux, cgo and no tag ucxrx_noucx")

// ucxRoutes is never made in this build, so nothing calls what follows openUCX.
type ucxRoutes struct{}

func openUCX(Config, allowed, *recycle.Pool) (*ucxRoutes, error) { return nil, errNoUCX }

func (*ucxRoutes) offer(*wire.Note)                        {}
func (*ucxRoutes) Register([]byte) (carrier.Region, error) { return nil, errNoUCX }
func (*ucxRoutes) Close() error                            { return errNoUCX }

func (*handshake) dialUCX(context.Context, wire.Route, time.Duration) error   { return errNoUCX }
func (*handshake) acceptUCX(context.Context, wire.Route, time.Duration) error { return errNoUCX }
