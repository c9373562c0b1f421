package contest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/affinity"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

// Hub is the seat of the process that receives streams and keeps the time.
const Hub = 0

// Window is how many sends a stream may leave unfinished, as in ucx_perftest.
const Window = 32

// End is one process's part of a contender.
type End interface {
	Address() []byte
	// Connect gets every peer's address at the hub, and the hub's at a peer.
	Connect(addresses [][]byte) error
	// Run does n round trips, or streams n messages from each peer. The hub
	// speaks first and returns when it has everything.
	Run(n int) error
	// Totals covers every Run so far.
	Totals() Totals
	Close() error
}

// Totals is what an End has counted.
type Totals struct {
	Bytes    int64 // received in streams of mixed sizes
	Lost     int64
	PoolPeak int64 // resident bytes
}

// Opener makes the End for a seat.
type Opener func(e Entry, seat int) (End, error)

type verb int

const (
	doOpen verb = iota
	doConnect
	doRun
	doClose
)

type order struct {
	Verb      verb
	Entry     Entry
	Seat, CPU int
	Addresses [][]byte
	N         int
}

type reply struct {
	Err     string
	Address []byte
	Totals
	Elapsed, CPU     time.Duration
	Allocs, Resident int64
}

// prelude is the length of the untimed Run that gets all processes polling.
const prelude = 2

// Play obeys the Crew at the other end of conn until that hangs up.
func Play(conn io.ReadWriter, open Opener) error {
	in, out := json.NewDecoder(conn), json.NewEncoder(conn)
	var end End
	for {
		var (
			o order
			r reply
		)
		err := in.Decode(&o)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch o.Verb {
		case doOpen:
			if end, err = sit(o, open); err == nil {
				r.Address = end.Address()
			}
		case doConnect:
			err = end.Connect(o.Addresses)
		case doRun:
			r, err = timeRun(end, o.N)
		case doClose:
			err = end.Close()
			runtime.GC() // now, and not in the next contender's pass
		}
		if err != nil {
			r.Err = err.Error()
		}
		if err := out.Encode(r); err != nil {
			return err
		}
	}
}

func sit(o order, open Opener) (End, error) {
	if o.Entry.Placement == OneProc {
		runtime.GOMAXPROCS(1)
	}
	if err := affinity.Pin([]int{o.CPU}); err != nil {
		return nil, err
	}
	return open(o.Entry, o.Seat)
}

func timeRun(end End, n int) (r reply, err error) {
	allocs := bench.Allocs() // stops the world, so it comes before the prelude
	if err := end.Run(prelude); err != nil {
		return r, err
	}
	before, cpu, start := end.Totals(), cpuTime(), time.Now()
	if err := end.Run(n); err != nil {
		return r, err
	}
	r.Elapsed, r.CPU, r.Allocs = time.Since(start), cpuTime()-cpu, bench.Allocs()-allocs
	r.Totals = end.Totals()
	r.Bytes -= before.Bytes
	r.Resident, err = resident()
	return r, err
}

func cpuTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t) // fails only for an unknown clock
	return time.Duration(t.Nano())
}

func resident() (int64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var mapped, pages int64
	_, err = fmt.Sscan(string(text), &mapped, &pages)
	return pages * int64(os.Getpagesize()), err
}
