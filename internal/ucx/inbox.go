package ucx

// #include "ucx.h"
import "C"

import "unsafe"

// Inbox takes all of a worker's active messages, each into a slot that it makes
// if it has no spare one.
type Inbox C.rx_inbox

// InboxDepth is how many waiting messages make an inbox full.
const InboxDepth = C.RX_INBOX_DEPTH

// NewInbox comes before the worker's first poll. If it fails, destroy the worker.
func (w *Worker) NewInbox() (*Inbox, Status) {
	s := Status(C.rx_inbox_create(w.c()))
	return (*Inbox)(w.inbox), s
}

// Queue has the inbox's slots. It is never attached, and its Destroy frees the inbox too.
func (in *Inbox) Queue() *Queue { return (*Queue)(unsafe.Pointer(in)) }

// Next takes the slot of the oldest message, or gives nil.
func (in *Inbox) Next() *Op {
	slot := in.Queue().NextDone()
	if slot != nil {
		in.waiting--
		in.bytes -= slot.capacity
	}
	return slot
}

// Slots counts those that it has made and that have not been dropped.
func (in *Inbox) Slots() int { return int(in.slots) }

// Drop frees a slot.
func (in *Inbox) Drop(slot *Op) {
	in.slots--
	slot.Destroy()
}

// Active reports whether a send is that of an active message.
func (o *Op) Active() bool { return bool(o.active) }

// Header is that of an active message.
func (o *Op) Header() []byte { return goBytes(o.header.bytes, int(o.header.size)) }

// Data is what came with a slot's header: all of the message's data, unless it is Offered.
func (o *Op) Data() []byte { return goBytes(o.copy.bytes, int(o.copy.size)) }

// Offered reports data that is with its sender, who waits for Fetch or Refuse.
func (o *Op) Offered() bool { return o.offer != nil }

// Sender is the Serial of the endpoint to reply on, or 0.
func (o *Op) Sender() uint64 { return uint64(o.sender) }

// Fetch receives what slot has on offer into the op's one span, which must have that size.
// Unless packed, UCX may register the span.
func (o *Op) Fetch(slot *Op, packed bool) Status {
	return Status(C.rx_fetch(o.handle(), slot.handle(), C.bool(packed)))
}

// Refuse ends the send of what is Offered. The sender sees success.
func (o *Op) Refuse() { C.rx_refuse(o.c()) }
