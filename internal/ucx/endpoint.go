package ucx

// #include "ucx.h"
import "C"

import (
	"net/netip"
	"unsafe"
)

// Endpoint is a UCX endpoint. With detect, its error mode is PEER, and else NONE.
// Its sends return OK if UCX is done, InProgress if the op will end later, or a failure.
type Endpoint C.rx_endpoint

func (ep *Endpoint) c() *C.rx_endpoint   { return (*C.rx_endpoint)(ep) }
func (ep *Endpoint) handle() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(ep))) }

func newEndpoint(create func(**C.rx_endpoint, *C.rx_log) C.ucs_status_t) (*Endpoint, Result) {
	var ep *C.rx_endpoint
	r := capture(func(log *C.rx_log) C.ucs_status_t { return create(&ep, log) })
	return (*Endpoint)(ep), r
}

// Way narrows UCX's choice of lanes, if the fix "lanes" is in force.
type Way struct {
	TCP        netip.Addr // where a guarded worker finds the peer's port; without it there is no TCP lane
	OnlyMemory bool
}

// Connect takes a worker's own address.
func (w *Worker) Connect(address []byte, way Way, detect bool) (*Endpoint, Result) {
	chosen := C.fix_way{tcp: cIP(way.TCP), only_memory: C.bool(way.OnlyMemory)}
	return newEndpoint(func(ep **C.rx_endpoint, log *C.rx_log) C.ucs_status_t {
		return C.rx_connect(w.c(), cData(address), chosen, C.bool(detect), ep, log)
	})
}

// Dial takes a listener's struct sockaddr.
func (w *Worker) Dial(socket []byte, detect bool) (*Endpoint, Result) {
	return newEndpoint(func(ep **C.rx_endpoint, log *C.rx_log) C.ucs_status_t {
		return C.rx_dial(w.c(), cData(socket), C.socklen_t(len(socket)), C.bool(detect), ep, log)
	})
}

// Accept takes the oldest request.
func (l *Listener) Accept(detect bool) (*Endpoint, Result) {
	return newEndpoint(func(ep **C.rx_endpoint, log *C.rx_log) C.ucs_status_t {
		return C.rx_accept(l.worker, C.rx_listener_next(l.c()), C.bool(detect), ep, log)
	})
}

// Adopt gives the endpoint that UCX has lent for replies to a sender, or nil if that has ended.
// Disconnect leaves it to UCX again.
func (w *Worker) Adopt(serial uint64) *Endpoint {
	return (*Endpoint)(C.rx_adopt(w.c(), C.uint64_t(serial)))
}

// Serial tells the endpoint from all that its worker has had. It is never 0.
func (ep *Endpoint) Serial() uint64 { return uint64(ep.serial) }

// Failure is OK until UCX has failed the endpoint.
func (ep *Endpoint) Failure() Status { return Status(ep.failure) }

// Describe is UCX's own text about the endpoint's lanes.
func (ep *Endpoint) Describe() string {
	if ep.ucp == nil {
		return ""
	}
	return takeText(C.rx_describe(ep.ucp, nil))
}

// Ping shows in the peer's TakePing.
func (ep *Endpoint) Ping() { ep.notify(C.RX_PING) }

// Bye tells a ucxrx peer to let go of its half of the connection.
func (ep *Endpoint) Bye() { ep.notify(C.RX_BYE) }

// Hello gives a ucxrx peer this worker's greeting.
func (ep *Endpoint) Hello() { ep.notify(C.RX_HELLO) }

func (ep *Endpoint) notify(kind C.uint) { C.rx_notify(ep.worker, ep.ucp, kind) }

// Greeting is the peer's, or 0 until a notice has come from it.
func (ep *Endpoint) Greeting() uint64 { return uint64(ep.greeting) }

// HasHeardFromPeer reports that a notice has come, on this endpoint or on the lent one that it took over.
func (ep *Endpoint) HasHeardFromPeer() bool { return ep.greeting != 0 || bool(ep.was_called) }

// Disconnect frees the endpoint without waiting. Force needs error mode PEER.
func (ep *Endpoint) Disconnect(force bool) { C.rx_disconnect(ep.c(), C.bool(force)) }

// SendSmall does not read p afterwards. While the transport is busy it
// progresses for a moment, and then the worker has news.
func (ep *Endpoint) SendSmall(o *Op, tag uint64, p []byte) Status {
	C.rx_send_small(ep.handle(), o.handle(), C.uint64_t(tag), cData(p), C.size_t(len(p)))
	return o.Status()
}

// GoesInline reports that SendSmall has sent a message of this size inline before.
func (ep *Endpoint) GoesInline(size int) bool { return size < int(ep.tagged.below) }

// TryInline sends p if that can be done at once, and reports whether it could.
func (ep *Endpoint) TryInline(tag uint64, p []byte) bool {
	C.rx_try_inline(ep.handle(), C.uint64_t(tag), cData(p), C.size_t(len(p)))
	return ep.sent != 0
}

// BatchBytes is the size of the largest Batched.
const BatchBytes = C.RX_BATCH_BYTES

// Batched is a copy of a message, which is cheaper than pinning it.
type Batched C.rx_batched

// Set copies p.
func (b *Batched) Set(tag uint64, p []byte) {
	b.tag = C.uint64_t(tag)
	b.length = C.uint64_t(copy((*[BatchBytes]byte)(unsafe.Pointer(&b.data))[:], p))
}

// SendBatch is SendSmall for each message, up to the first whose status is not OK.
func (ep *Endpoint) SendBatch(o *Op, batch []Batched) (sent int, s Status) {
	C.rx_send_batch(ep.handle(), o.handle(), (*C.rx_batched)(&batch[0]), C.int(len(batch)))
	return int(ep.sent), o.Status()
}

// Label is what a message is sent with: a tag, or else an active message's id and header.
type Label struct {
	Tag        uint64
	Active     bool
	Reply      bool // the receiver gets an endpoint to the sender
	Rendezvous bool // the data waits for the receiver to fetch it, whatever its size
	Header     []byte
}

// label copies the header into o, since UCX reads it until o ends. It fails without memory.
func (o *Op) label(l Label) (c C.rx_label, ok bool) {
	c.tag, c.active = C.uint64_t(l.Tag), C.bool(l.Active)
	if !l.Active {
		return c, true
	}
	if l.Reply {
		c.flags |= C.UCP_AM_SEND_FLAG_REPLY
	}
	if l.Rendezvous {
		c.flags |= C.UCP_AM_SEND_FLAG_RNDV
	}
	o.header.size = C.size_t(len(l.Header))
	if o.header.size >= o.header.room && !C.rx_store_grow(&o.header, o.header.size) {
		return c, false
	}
	copy(o.Header(), l.Header)
	return c, true
}

// SendSmallActive is SendSmall for an active message.
func (ep *Endpoint) SendSmallActive(o *Op, l Label, p []byte) Status {
	label, ok := o.label(l)
	if !ok {
		return NoMemory
	}
	C.rx_send_small_active(ep.handle(), o.handle(), label, cData(p), C.size_t(len(p)))
	return o.Status()
}

// SendDirect takes mapped memory, which UCX may register and read until o ends.
func (ep *Endpoint) SendDirect(o *Op, l Label, p []byte) Status {
	label, ok := o.label(l)
	if !ok {
		return NoMemory
	}
	return Status(C.rx_send_direct(ep.handle(), o.handle(), label, cData(p), C.size_t(len(p))))
}

// SendSpans is SendDirect for o's Spans.
func (ep *Endpoint) SendSpans(o *Op, l Label) Status {
	label, ok := o.label(l)
	if !ok {
		return NoMemory
	}
	return Status(C.rx_send_spans(ep.handle(), o.handle(), label))
}

// SendPacked copies from o's Spans, until o ends or they are changed. With mayStream,
// which is for shared memory, it uses the endpoint too: Drop them before Disconnect.
func (ep *Endpoint) SendPacked(o *Op, l Label, mayStream bool) Status {
	label, ok := o.label(l)
	if !ok {
		return NoMemory
	}
	return Status(C.rx_send_packed(ep.handle(), o.handle(), label, C.bool(mayStream)))
}

// Flush ends when what was sent has left.
func (ep *Endpoint) Flush(o *Op) Status { return Status(C.rx_flush(ep.c(), o.c())) }
