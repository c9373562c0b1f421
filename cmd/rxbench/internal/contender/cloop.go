package contender

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall
#cgo LDFLAGS: -lucs
#include <stdlib.h>
#include "loop.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// cLoop is plain C on ucp's settings. A whole pass runs in one call, which no
// context can end: it has a deadline, and UCX tells it of a dead peer.
type cLoop struct {
	loop    *C.loop
	timeout time.Duration
}

func openCLoop(_ context.Context, s harness.Setup) (harness.End, error) {
	c, err := newCLoop(s)
	if s.For.Contender() == harness.RMA {
		return newCAccess(c), err
	}
	return c, err
}

func newCLoop(s harness.Setup) (*cLoop, error) {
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
	c := &cLoop{loop: (*C.loop)(C.calloc(1, C.sizeof_loop)), timeout: s.Timeout}
	return c, statusError(C.loop_open(c.loop, C.size_t(s.Largest), s.For.Contender() == harness.RMA))
}

func statusError(status C.ucs_status_t) error {
	if status == C.UCS_OK {
		return nil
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
	return c.run(p, m, c.play)
}

func (c *cLoop) play(role harness.Role, n int64) error {
	switch role {
	case harness.Ping, harness.Pong:
		C.loop_ping_pong(c.loop, role == harness.Ping, C.long(n))
	case harness.Pour:
		C.loop_pour(c.loop, C.long(n))
	case harness.Drain:
		C.loop_receive(c.loop, C.long(n))
	}
	return statusError(c.loop.status)
}

func (c *cLoop) renewDeadline() { c.loop.deadline = C.time_t(time.Now().Add(c.timeout).Unix()) }

func (c *cLoop) run(p harness.Pass, m *harness.Meter, loop func(harness.Role, int64) error) (harness.Tally, error) {
	c.renewDeadline()
	tally, err := runCounted(p, m, loop)
	if err == nil {
		err = statusError(C.loop_part(c.loop, p.Role == harness.Ping || p.Role == harness.Drain))
	}
	return tally, err
}

func (c *cLoop) Close() error {
	C.loop_close(c.loop)
	C.free(unsafe.Pointer(c.loop))
	return nil
}

// bareCgo is the floor for any Go binding that goroutines can share: a mutex,
// one cgo call to send, and one to repost and poll.
type bareCgo struct {
	*cLoop
	mu    sync.Mutex
	batch int64 // streamed messages in one call
}

func openBareCgo(_ context.Context, s harness.Setup) (_ harness.End, err error) {
	b := &bareCgo{batch: 1}
	if s.Source == harness.Batch {
		b.batch = batchSize
	}
	b.cLoop, err = newCLoop(s)
	return b, err
}

func (b *bareCgo) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	return b.run(p, m, func(role harness.Role, n int64) error { return play(b, role, n, b.batch) })
}

func (b *bareCgo) send(n int64) error {
	b.mu.Lock()
	status := C.loop_send(b.loop, C.long(n))
	b.mu.Unlock()
	return statusError(status)
}

func (b *bareCgo) receive(n int64) error {
	b.mu.Lock()
	status := C.loop_receive(b.loop, C.long(n))
	b.mu.Unlock()
	return statusError(status)
}
