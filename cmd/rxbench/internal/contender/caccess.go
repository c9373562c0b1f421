package contender

// #include "access.h"
import "C"

import "github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"

// cAccess is the C loop for puts and gets, with the memory and the window of rma.
type cAccess struct {
	*cLoop
	memory *C.access_memory // apart, since C may see no Go pointer
}

func newCAccess(c *cLoop) *cAccess { return &cAccess{cLoop: c, memory: new(C.access_memory)} }

func (c *cAccess) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	starts := C.bool(p.Role == harness.Pour)
	if c.memory.handle == nil {
		c.renewDeadline()
		if err := statusError(C.access_open(c.loop, c.memory, starts)); err != nil {
			return harness.Tally{}, err
		}
	}
	return c.run(p, m, func(role harness.Role, n int64) error {
		if role == harness.Ping || role == harness.Pong {
			return c.play(role, n)
		}
		if starts {
			C.access_run(c.loop, c.memory, p.Test == harness.PutBW, C.long(n), C.int(min(p.Window, C.WINDOW)))
		}
		return statusError(C.loop_part(c.loop, starts)) // the owner polls until then
	})
}

func (c *cAccess) Close() error {
	C.access_close(c.loop, c.memory)
	return c.cLoop.Close()
}
