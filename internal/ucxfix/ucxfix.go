// Package ucxfix holds the work-arounds that reach inside UCX. Each prevents an
// abort, a hang or a leaked descriptor, and its C file says how. They act on the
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
	"math"
	"os"
	"runtime"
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
	Keepalive      Fix = "keepalive"
	Transfers      Fix = "transfers"
	WireUp         Fix = "wire-up"
	StaleKey       Fix = "stale-key"
	Assertions     Fix = "assertions"
)

const everyVersion = math.MaxInt

// A fix that wraps a function of UCX's own has a last version: check that
// function's arguments before raising it.
var fixes = []struct {
	name      Fix
	lastMinor int // it is for UCX 1.13 up to this
	install   func() C.bool
}{
	{CloseOnExec, everyVersion, func() C.bool { return C.fix_cloexec() }},
	{Accept, everyVersion, func() C.bool { return C.fix_accept() }},
	{ClosedListener, everyVersion, func() C.bool { return C.fix_listener() }},
	{EmptyPool, everyVersion, func() C.bool { return C.fix_empty_pool() }},
	{Keepalive, 22, func() C.bool { return C.fix_keepalive() }},
	{Transfers, 22, func() C.bool { return C.fix_transfers() }},
	{WireUp, 20, func() C.bool { return C.fix_wireup_request() }},
	{StaleKey, 18, func() C.bool { return C.fix_stale_key() }},
	{Assertions, 13, func() C.bool { return C.fix_wireup_reply() }},
}

var (
	once    sync.Once
	inForce []Fix
)

// Install puts the fixes for UCX 1.minor in force, once, and lists them. UCX's
// modules must be loaded by then.
func Install(minor int) ([]Fix, error) {
	if C.fix_switch() == C.FIX_UNCLEAR {
		return nil, fmt.Errorf("UCXRX_FIXES is %q: use y or n", os.Getenv("UCXRX_FIXES"))
	}
	once.Do(func() {
		if C.fix_signals() {
			inForce = append(inForce, Signals)
		}
		for _, fix := range fixes {
			if Enabled() && minor <= fix.lastMinor && bool(fix.install()) {
				inForce = append(inForce, fix.name)
			}
		}
	})
	return inForce, nil
}

// Enabled reports whether the user wants the fixes.
func Enabled() bool { return C.fix_switch() == C.FIX_ON }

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
