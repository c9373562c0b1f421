package contender

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall
#cgo LDFLAGS: -lucs
#include "loop.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// cLoop is plain C on ucp's settings. A whole pass runs in one call.
//
// Driven from Go instead, it is bare cgo, the plainest binding that goroutines
// can share: a mutex, one cgo call to send, and one to repost and poll.
type cLoop struct {
	bare   bool
	ctx    context.Context
	ledger // stays empty, since C has its own
	loop   *C.loop
	pinner runtime.Pinner
	mu     sync.Mutex
}

func openCLoop(ctx context.Context, s harness.Setup) (*cLoop, error) {
	// Only the environment spells settings alike in every version of UCX. What
	// stays there changes nothing for ucp, which has the same defaults and names
	// its own transports.
	err := errors.Join(os.Setenv("UCX_TLS", ucxTransports[s.Transport][0]), os.Setenv("UCX_NET_DEVICES", "lo"))
	settings := tuning.Defaults(ucx.Loaded().Minor)
	maps.Copy(settings, tuning.LargeSegments())
	if tuning.NeverWaits(ucx.Loaded().Minor) {
		settings["RNDV_THRESH"] = "256k" // as ucp's mark on large messages has it
	}
	for name, value := range settings {
		if os.Getenv("UCX_"+name) == "" {
			err = errors.Join(err, os.Setenv("UCX_"+name, value))
		}
	}
	if err != nil {
		return nil, err
	}
	c := &cLoop{ctx: ctx, bare: s.Contender == harness.BareCgo, loop: new(C.loop)}
	c.pinner.Pin(c.loop) // UCX keeps its address
	return c, statusError(C.loop_open(c.loop, C.size_t(s.Largest)))
}

func statusError(status C.ucs_status_t) error {
	switch status {
	case C.UCS_OK:
		return nil
	case C.WRONG_BYTES:
		return errors.New("validation failed in the C loop")
	}
	return fmt.Errorf("the C loop: %s", C.GoString(C.ucs_status_string(status)))
}

func (c *cLoop) Address() []byte {
	return C.GoBytes(unsafe.Pointer(c.loop.address), C.int(c.loop.address_size))
}

func (c *cLoop) Connect(addresses [][]byte) error {
	return statusError(C.loop_connect(c.loop, unsafe.Pointer(&addresses[0][0])))
}

func (c *cLoop) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	c.loop.validate = C.bool(p.Validate)
	defer context.AfterFunc(c.ctx, func() { c.loop.cancelled = true })()
	tally, err := c.runPlain(p, m, func(role harness.Role, n int64) error {
		switch {
		case c.bare:
			return play(role, n, c.send, c.receive)
		case role == harness.Pour:
			C.loop_pour(c.loop, C.long(n), C.int(min(p.Window, C.WINDOW)))
		case role == harness.Drain:
			C.loop_drain(c.loop, C.long(n))
		default:
			C.loop_ping_pong(c.loop, role == harness.Ping, C.long(n))
		}
		return statusError(c.loop.status)
	})
	if err == nil {
		err = statusError(C.loop_part(c.loop, p.Role == harness.Ping || p.Role == harness.Drain))
	}
	return tally, err
}

func (c *cLoop) send() error {
	c.mu.Lock()
	status := C.loop_send(c.loop)
	c.mu.Unlock()
	return statusError(status)
}

func (c *cLoop) receive() error {
	c.mu.Lock()
	status := C.loop_drain(c.loop, 1)
	c.mu.Unlock()
	return statusError(status)
}

func (c *cLoop) Close() error {
	C.loop_close(c.loop)
	c.pinner.Unpin()
	return nil
}
