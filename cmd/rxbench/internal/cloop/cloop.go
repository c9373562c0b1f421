// Package cloop is the floor: a plain C loop on ucp's settings. A whole pass
// runs in one call.
package cloop

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall
#cgo LDFLAGS: -lucs
#include <stdlib.h>
#include "loop.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/internal/tuning"
)

type end struct {
	loop        *C.loop
	hub, stream C.int
}

// Open starts UCX on the transports that tls names.
func Open(e contest.Entry, seat int, tls string) (contest.End, error) {
	// Only the environment spells settings alike in every version of UCX. What
	// stays there changes nothing for ucp, which has the same defaults and names
	// its own transports.
	err := errors.Join(os.Setenv("UCX_TLS", tls), os.Setenv("UCX_NET_DEVICES", "lo"))
	for name, value := range tuning.Defaults {
		if os.Getenv("UCX_"+name) == "" {
			err = errors.Join(err, os.Setenv("UCX_"+name, value))
		}
	}
	if err != nil {
		return nil, err
	}
	c := &end{loop: (*C.loop)(C.calloc(1, C.sizeof_loop))}
	if seat == contest.Hub {
		c.hub = 1
	}
	if e.Test == contest.Stream {
		c.stream = 1
	}
	return c, check(C.loop_open(c.loop, C.size_t(e.Size)))
}

func check(status C.ucs_status_t) error {
	if status == C.UCS_OK {
		return nil
	}
	return fmt.Errorf("the C loop: %s", C.GoString(C.ucs_status_string(status)))
}

func (c *end) Address() []byte {
	return C.GoBytes(unsafe.Pointer(c.loop.address), C.int(c.loop.address_size))
}

func (c *end) Connect(addresses [][]byte) error {
	return check(C.loop_connect(c.loop, unsafe.Pointer(&addresses[0][0])))
}

func (c *end) Run(n int) error {
	return check(C.loop_run(c.loop, c.hub, c.stream, C.long(n), C.int(contest.Patience.Seconds())))
}

func (c *end) Totals() contest.Totals { return contest.Totals{} }

func (c *end) Close() error {
	C.loop_close(c.loop)
	C.free(unsafe.Pointer(c.loop))
	return nil
}
