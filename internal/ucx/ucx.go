// Package ucx makes every call into UCX. It has no policy, and its Go files only
// convert types, because linters see little in files that import C.
//
// A Worker and all that belongs to it need one lock, which the caller provides.
// C never calls Go: it leaves what has ended in lists, for Go to take.
package ucx

/*
#cgo pkg-config: ucx
#cgo CFLAGS: -Wall -Wno-unused-variable

#include <stdlib.h>
#include <ucs/config/types.h>
#include "ucx.h"
*/
import "C"

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// Status is a ucs_status_t.
type Status int8

// The statuses that callers tell apart.
const (
	OK           Status = C.UCS_OK
	InProgress   Status = C.UCS_INPROGRESS
	Busy         Status = C.UCS_ERR_BUSY
	Invalid      Status = C.UCS_ERR_INVALID_PARAM
	NoDevice     Status = C.UCS_ERR_NO_DEVICE
	NoElem       Status = C.UCS_ERR_NO_ELEM
	NoMemory     Status = C.UCS_ERR_NO_MEMORY
	NotConnected Status = C.UCS_ERR_NOT_CONNECTED
	NoSegment    Status = C.UCS_ERR_SHMEM_SEGMENT
	NoResource   Status = C.UCS_ERR_NO_RESOURCE
	Rejected     Status = C.UCS_ERR_REJECTED
	Truncated    Status = C.UCS_ERR_MESSAGE_TRUNCATED
	Unguarded    Status = C.FIX_UNGUARDED_PEER // the TCP ports of a peer, or of a new worker
	Unreachable  Status = C.UCS_ERR_UNREACHABLE
	Unsupported  Status = C.UCS_ERR_UNSUPPORTED
)

func (s Status) Error() string {
	return strings.ToLower(C.GoString(C.ucs_status_string(C.ucs_status_t(s))))
}

// Result is the status of a call that sets something up, and the warnings and
// errors that UCX logged during it.
type Result struct {
	Status Status
	Log    string
	File   string        // of UCX's source, that logged the first error
	Errno  syscall.Errno // at that moment, which may be left from an earlier step of the call
}

func capture(call func(*C.rx_log) C.ucs_status_t) Result {
	var log C.rx_log
	status := Status(call(&log))
	return Result{status, C.GoString(&log.text[0]), C.GoString(&log.file[0]), syscall.Errno(log.error)}
}

// The levels of UCX's log.
const (
	LogError = C.UCS_LOG_LEVEL_ERROR
	LogWarn  = C.UCS_LOG_LEVEL_WARN
	LogInfo  = C.UCS_LOG_LEVEL_INFO
)

// LogTo sends the records of this package's calls to a pipe, or with -1 nowhere.
func LogTo(fd int) { C.rx_log_to(C.int(fd)) }

// TakeAllLogs is for a command whose own C code uses UCX too.
func TakeAllLogs() {
	C.rx_log_takes_all = true
	installLog()
}

// Version is a release of UCX. It is part of the address format.
type Version struct{ Major, Minor, Patch uint8 }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Built is the release whose headers were compiled against.
var Built = Version{Major: C.UCP_API_MAJOR, Minor: C.UCP_API_MINOR}

// Loaded is the release that is running.
func Loaded() Version {
	var major, minor, patch C.uint
	C.ucp_get_version(&major, &minor, &patch)
	return Version{uint8(major), uint8(minor), uint8(patch)}
}

var (
	installLog  = sync.OnceFunc(func() { C.rx_log_install() })
	loadModules = sync.OnceFunc(func() { C.rx_load_modules() })
)

// Start comes before any other use of UCX, and installs the fixes.
func Start() (ucxfix.Outcome, error) {
	installLog()
	loadModules()
	return ucxfix.Install(int(Loaded().Minor))
}

func cData(p []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(p))) }

func cAddress(p []byte) C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(cData(p)))) }

// cText gives s a terminator, for the length of one call.
func cText(s string) *C.char { return cData([]byte(s + "\x00")) }

func goBytes(data *C.char, n int) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(data)), n) }

func takeText(text *C.char) string {
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text)
}

// tablesMu serializes the reading of UCX's settings, whose tables are global.
var tablesMu sync.Mutex

// CheckSetting gives the name as this release spells it, or else what values it takes.
func CheckSetting(name, value string) (string, Status) {
	tablesMu.Lock()
	defer tablesMu.Unlock()
	var text [512]C.char
	s := C.rx_setting_check(cText(name), cText(value), &text[0], C.size_t(len(text)))
	return C.GoString(&text[0]), Status(s)
}

// Settings are "NAME\x00value\x00" for each.
type Settings string

// SeenBy gives the value that a transport will see, or "" if it is missing.
func (s Settings) SeenBy(transport, name string) string {
	tablesMu.Lock()
	defer tablesMu.Unlock()
	var text [64]C.char
	C.rx_transport_setting(cText(transport), cText(string(s)), cText(name), &text[0], C.size_t(len(text)))
	return C.GoString(&text[0])
}

// Configured has the context's own settings, as the environment, UCX's files and its defaults have them.
type Configured string

// ReadConfigured gives none if those have a mistake.
func ReadConfigured() Configured {
	tablesMu.Lock()
	defer tablesMu.Unlock()
	return Configured("\n" + takeText(C.rx_describe_settings()))
}

// Value is empty for a setting that is missing.
func (c Configured) Value(name string) string {
	_, rest, _ := strings.Cut(string(c), "\nUCX_"+name+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// Context is a ucp_context_h.
type Context struct{ handle C.ucp_context_h }

// View has the devices that UCX's TCP transport sees, if the fix "devices" is in force.
type View struct {
	Devices []string
	Guarded bool // then GuardedDevice is the only one, if any
}

// NewContext opens the transports.
func NewContext(s Settings, v View, rma bool) (Context, Result) {
	view := C.fix_view{names: cText(strings.Join(append(slices.Clip(v.Devices), ""), "\x00")), guarded: C.bool(v.Guarded)}
	tablesMu.Lock()
	defer tablesMu.Unlock()
	var handle C.ucp_context_h
	r := capture(func(log *C.rx_log) C.ucs_status_t {
		return C.rx_context_create(cText(string(s)), view, C.bool(rma), &handle, log)
	})
	return Context{handle}, r
}

// Describe is UCX's own text about the context.
func (c Context) Describe() string { return takeText(C.rx_describe(nil, c.handle)) }

// Destroy comes after that of the workers.
func (c Context) Destroy() { C.rx_context_destroy(c.handle) }

// Map reserves size bytes, page-aligned and committed on first touch. The result
// has the capacity that Unmap needs.
func Map(size int) ([]byte, error) { return mapPages(size, true) }

// MapSlab is Map for memory that is cut into many buffers, and so gets no huge pages.
func MapSlab(size int) ([]byte, error) { return mapPages(size, false) }

func mapPages(size int, oneBuffer bool) ([]byte, error) {
	data, err := C.rx_map(C.size_t(max(size, 1)), C.bool(oneBuffer))
	if data == nil {
		return nil, err
	}
	return goBytes(data, max(size, 1))[:size], nil
}

// Trim gives p's pages back to the system.
func Trim(p []byte) { C.rx_trim(cData(p), C.size_t(len(p))) }

// TrimHeap gives the free pages of C's heap back.
func TrimHeap() { C.rx_trim_heap() }

// Unmap undoes Map.
func Unmap(p []byte) { C.rx_unmap(cData(p), C.size_t(cap(p))) }

// Pinned is memory that is registered with a context's devices. The zero Pinned is none.
type Pinned struct{ handle C.ucp_mem_h }

// Pin gives none if they refuse p.
func (c Context) Pin(p []byte) Pinned {
	return Pinned{C.rx_pin(c.handle, cAddress(p), C.size_t(len(p)))}
}

// Unpin comes before Destroy.
func (c Context) Unpin(p Pinned) { C.rx_unpin(c.handle, p.handle) }

// Forget drops every registration of p, whose pages may then go without UCX seeing it.
func Forget(p []byte) { C.rx_forget(cAddress(p), C.size_t(len(p))) }
