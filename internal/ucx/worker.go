package ucx

// #include <stdlib.h>
// #include "ucx.h"
import "C"

import (
	"bytes"
	"net/netip"
	"sync"
	"unsafe"

	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// Worker is a UCX worker, with its lists of what has ended.
type Worker C.rx_worker

func (w *Worker) c() *C.rx_worker { return (*C.rx_worker)(w) }

// WorkerConfig sets up a Worker. Of the fixes that it names, those that are not in force are left out.
type WorkerConfig struct {
	Greeting   uint64 // what peers learn of the worker, through a listener and with each notice
	MaxBacklog int
	Segment    int          // the memory that a transport's receive buffer takes
	Guard      bool         // the TCP port
	Addresses  []netip.Addr // that a guarded port is confined to, up to MostAddresses; none means all
	Repair     bool         // the FIFO
	IgnorePIDs bool         // of shared-memory peers
}

// NewWorker also returns the descriptor that the worker signals when it is armed.
func (c Context) NewWorker(cfg WorkerConfig) (*Worker, int, Result) {
	tablesMu.Lock()
	defer tablesMu.Unlock()
	config := C.rx_worker_config{
		greeting: C.uint64_t(cfg.Greeting), max_backlog: C.size_t(cfg.MaxBacklog), segment: C.size_t(cfg.Segment),
		guard:         C.bool(cfg.Guard && ucxfix.InForce(ucxfix.Guard)),
		repair:        C.bool(cfg.Repair && ucxfix.InForce(ucxfix.Repair)),
		ignore_pids:   C.bool(cfg.IgnorePIDs && ucxfix.InForce(ucxfix.ProcessIDs)),
		marks_large:   C.bool(tuning.NeverWaits(Loaded().Minor)),
		count_backlog: C.bool(ucxfix.InForce(ucxfix.Backlog)),
	}
	config.addresses.count = C.unsigned(len(cfg.Addresses))
	for i, ip := range cfg.Addresses {
		config.addresses.list[i] = cIP(ip)
	}
	var w *C.rx_worker
	var fd C.int
	r := capture(func(log *C.rx_log) C.ucs_status_t { return C.rx_worker_create(c.handle, config, &w, &fd, log) })
	if r.Status != OK && w != nil {
		if w.fixes.unguardable {
			r.Status = Unguarded
		}
		(*Worker)(w).Destroy()
	}
	return (*Worker)(w), int(fd), r
}

// Destroy frees neither ops nor queues.
func (w *Worker) Destroy() {
	destroyMu.Lock()
	defer destroyMu.Unlock()
	ucxfix.DestroyWorker(func() { C.rx_worker_destroy(w.c()) })
}

// destroyMu spares UCX's global spin locks, on which hundreds of threads would
// spend seconds while the one that holds them waits for a core.
var destroyMu sync.Mutex

// Address is UCX's own, of at most limit bytes.
func (w *Worker) Address(networkOnly bool, limit int) ([]byte, Status) {
	address, size := make([]byte, limit), C.size_t(limit)
	s := Status(C.rx_worker_address(w.c(), C.bool(networkOnly), cData(address), &size))
	return bytes.Clone(address[:min(int(size), limit)]), s
}

// IgnoresPIDs reports whether the worker can share memory with one in another PID namespace.
func (w *Worker) IgnoresPIDs() bool {
	return ucxfix.InForce(ucxfix.ProcessIDs) && w.fixes.sysv != nil && (bool(w.fixes.ignore_pids) || w.fixes.fifo != nil)
}

// MaxHeader is the largest header of an active message. UCX aborts on a larger one.
func (w *Worker) MaxHeader() int { return int(w.max_header) }

// Arm asks UCX to signal the worker's descriptor at its next event.
func (w *Worker) Arm() Status { return Status(C.rx_worker_arm(w.c())) }

// Repair looks at the worker's FIFO. It reports whether it has just skipped a dead sender's slot, or
// failed the receive of a message that was cut off. Either takes a few calls, milliseconds apart.
func (w *Worker) Repair() bool { return bool(C.rx_worker_repair(w.c())) }

// HasPartialMessages reports that Repair may find a receive to fail, even while the worker is armed.
func (w *Worker) HasPartialMessages() bool { return w.fixes.partial_messages != 0 }

// Pending counts what needs progress even while every queue is full.
func (w *Worker) Pending() int { return int(w.pending) }

// AddPending changes that count.
func (w *Worker) AddPending(n int) { w.pending += C.int32_t(n) }

// TakeStarved reports whether UCX has lacked a buffer of its own since the last call.
func (w *Worker) TakeStarved() bool { return take(&w.starved) }

// TakePing reports whether a Ping has arrived since the last call.
func (w *Worker) TakePing() bool { return take(&w.pinged) }

func take(flag *C.bool) bool {
	was := *flag
	*flag = false
	return bool(was)
}

// NewOp returns nil without memory.
func (w *Worker) NewOp(id int) *Op { return (*Op)(C.rx_op_create(w.c(), C.int32_t(id))) }

// OpSize is how many bytes PlaceOp takes: whole cache lines.
func (w *Worker) OpSize() int { return int(C.rx_op_size(w.c())) }

// PlaceOp makes an op at the start of p, which is mapped memory and outlives it.
func (w *Worker) PlaceOp(p []byte, id int) *Op {
	return (*Op)(C.rx_op_place(w.c(), cData(p), C.int32_t(id)))
}

// Recv posts a receive into the op's Spans. If packed, they can be dropped at any
// time. If not, there must be one, which UCX may register and write until o ends.
func (o *Op) Recv(tag, mask uint64, packed bool) Status {
	o.tag, o.length = 0, 0
	return Status(C.rx_recv(o.handle(), C.uint64_t(tag), C.uint64_t(mask), C.bool(packed)))
}

// Cancel withdraws a receive, unless a message has matched it.
func (o *Op) Cancel() bool { return bool(C.rx_recv_cancel(o.c())) }

// Probe describes the oldest matching message that no receive has taken.
func (w *Worker) Probe(tag, mask uint64) (found uint64, size int, ok bool) {
	var info C.ucp_tag_recv_info_t
	ok = bool(C.rx_probe(w.c(), C.uint64_t(tag), C.uint64_t(mask), &info))
	return uint64(info.sender_tag), int(info.length), ok
}

// Listener is a UCX listener, with the requests that wait for Accept.
type Listener C.rx_listener

func (l *Listener) c() *C.rx_listener { return (*C.rx_listener)(l) }

// Listen writes the port that it has bound into socket, a struct sockaddr with
// the capacity of a sockaddr_storage.
func (w *Worker) Listen(socket []byte) (*Listener, Result) {
	l := (*C.rx_listener)(C.calloc(1, C.sizeof_rx_listener))
	if l == nil {
		return nil, Result{Status: NoMemory}
	}
	l.worker = w.c()
	r := capture(func(log *C.rx_log) C.ucs_status_t {
		return C.rx_listen(l, cData(socket), C.socklen_t(len(socket)), log)
	})
	if r.Status != OK {
		C.free(unsafe.Pointer(l))
	}
	return (*Listener)(l), r
}

// HasRequests reports whether Accept may be called.
func (l *Listener) HasRequests() bool { return l.waiting > 0 }

// Greeting is that of the oldest request, if a ucxrx worker has made it.
func (l *Listener) Greeting() uint64 { return uint64(C.rx_listener_greeting(l.c())) }

// Reject turns the oldest request down.
func (l *Listener) Reject() { C.rx_listener_reject(l.c()) }

// Destroy rejects the requests. The caller runs free once the worker is gone.
func (l *Listener) Destroy() (free func()) {
	C.rx_listener_reject_all(l.c())
	freeKept := ucxfix.DestroyListener(func() { C.rx_listener_destroy(l.c()) })
	return func() {
		freeKept()
		C.free(unsafe.Pointer(l))
	}
}
