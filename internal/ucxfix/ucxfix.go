// Package ucxfix holds the work-arounds that reach inside UCX. Each prevents an
// intrusion, an abort, a hang or a leak, and its C file says how. Most act on the
// whole process, so UCXRX_FIXES=n or the build tag ucxrx_nofixes turns them off.
package ucxfix

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall -Wno-unused-variable
#cgo ucxrx_nofixes CFLAGS: -DUCXRX_NO_FIXES

#include "fix.h"
*/
import "C"

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	_ "github.com/ucxrx/ucxrx" // links UCX
)

// Fix names a work-around.
type Fix string

// The fixes.
const (
	Signals        Fix = "signals"
	CloseOnExec    Fix = "close-on-exec"
	Accept         Fix = "accept"
	ClosedListener Fix = "closed-listener"
	EmptyPool      Fix = "empty-pool"
	Heap           Fix = "heap"
	Devices        Fix = "devices"
	Lanes          Fix = "lanes"
	Guard          Fix = "guard"
	Segments       Fix = "private-segments"
	Ptrace         Fix = "ptrace"
	Backlog        Fix = "backlog"
	Repair         Fix = "fifo-repair"
	ProcessIDs     Fix = "process-ids"
	QueuePairs     Fix = "queue-pairs"
	CutOff         Fix = "cut-off"
	Keepalive      Fix = "keepalive"
	Transfers      Fix = "transfers"
	WireUp         Fix = "wire-up"
	StaleKey       Fix = "stale-key"
	Assertions     Fix = "assertions"
)

// Outcome lists the fixes that the loaded UCX needs. Both lists are empty if they are turned off.
type Outcome struct {
	InForce []Fix
	Failed  []Fix // as with a static UCX, or one linked with -Bsymbolic-functions
}

var (
	once    sync.Once
	outcome Outcome
)

// Install puts the fixes for UCX 1.minor in force, once. UCX's modules must be loaded by then.
func Install(minor int) (Outcome, error) {
	if C.fix_switch() == C.FIX_UNCLEAR {
		return Outcome{}, fmt.Errorf("UCXRX_FIXES is %q: use y or n", os.Getenv("UCXRX_FIXES"))
	}
	once.Do(func() {
		if Enabled() {
			outcome = install(minor)
		}
	})
	return outcome, nil
}

func install(minor int) (o Outcome) {
	note := func(fix Fix, tookHold C.bool) {
		if tookHold {
			o.InForce = append(o.InForce, fix)
		} else {
			o.Failed = append(o.Failed, fix)
		}
	}
	note(Signals, C.fix_signals())
	note(CloseOnExec, C.fix_cloexec())
	note(Accept, C.fix_accept())
	note(ClosedListener, C.fix_listener())
	note(EmptyPool, C.fix_empty_pool())
	note(Heap, C.fix_heap())
	note(Segments, C.fix_private_segments())
	if C.fix_has_cma() {
		note(Ptrace, C.fix_ptrace())
	}

	transports := C.fix_transports()
	devices, lanes := transports && C.fix_devices(), transports && C.fix_reach()
	note(Devices, devices)
	note(Lanes, lanes)

	// These three check what they assume when a worker uses them.
	note(Guard, devices && lanes && C.fix_guard())
	note(Backlog, true)
	note(Repair, transports)

	// Each of the rest relies on a private function of UCX's: check that function's
	// arguments before raising its last version.
	if minor <= 22 {
		note(CutOff, C.fix_cutoff())
		note(Keepalive, C.fix_keepalive())
		note(Transfers, C.fix_transfers())
		note(ProcessIDs, C.fix_pids())
	}
	if minor <= 22 && bool(C.fix_has_verbs()) {
		note(QueuePairs, C.fix_queue_pairs())
	}
	if minor <= 20 {
		note(WireUp, C.fix_wireup_request())
	}
	if minor <= 18 {
		note(StaleKey, C.fix_stale_key())
	}
	if minor <= 13 {
		note(Assertions, C.fix_wireup_reply())
	}
	return o
}

// InForce reports whether Install has put the fix in force.
func InForce(fix Fix) bool { return slices.Contains(outcome.InForce, fix) }

// Enabled reports whether the user wants the fixes.
func Enabled() bool { return C.fix_switch() == C.FIX_ON }

// KeylessPeers counts the connections of other UCX programs that the guard has refused.
func KeylessPeers() uint32 { return uint32(C.fix_keyless_peers()) }

// DestroyWorker runs destroy, which destroys a UCX worker.
func DestroyWorker(destroy func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.fix_destroying_worker(true)
	destroy()
	C.fix_destroying_worker(false)
}

// UnpackKey runs unpack, which unpacks a remote key. It gives the ucs_status_t of a
// failure that was hidden from UCX, in which case the key must be destroyed.
func UnpackKey(unpack func()) (status int8) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.fix_begin_unpacking()
	unpack()
	return int8(C.fix_end_unpacking())
}

// DestroyListener runs destroy, which destroys a UCX listener. The caller runs
// free once the listener's worker is gone too.
func DestroyListener(destroy func()) (free func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	kept := new(C.fix_kept)
	var pinner runtime.Pinner
	pinner.Pin(kept)
	defer pinner.Unpin()
	C.fix_keep_freed(kept)
	destroy()
	C.fix_keep_freed(nil)
	return func() { C.fix_free_kept(kept) }
}
