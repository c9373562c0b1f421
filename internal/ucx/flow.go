package ucx

// #include "ucx.h"
import "C"

// ControlFlow has the endpoint wait for its peer's grants, which only a ucxrx worker gives.
// With askFirst, even its first send does. A second call changes nothing.
func (ep *Endpoint) ControlFlow(askFirst bool) {
	if !bool(ep.flow.enabled) && askFirst {
		ep.flow.unopened, ep.flow.unanswered = true, C.RX_FLOW_ASKS
	}
	ep.flow.enabled = true
}

// ChargeSegmentFrom has a message of this size or more count as one of the peer's receive buffers, too.
func (ep *Endpoint) ChargeSegmentFrom(size int) { ep.flow.segment_from = C.size_t(size) }

// TakeAsked reports whether an endpoint has asked for a grant since the last call.
func (w *Worker) TakeAsked() bool { return take(&w.asked) }

// HeldBack reports that sends wait for a grant.
func (ep *Endpoint) HeldBack() bool { return ep.flow.held.head != nil }

// HoldsBack reports that a sender has asked for a grant, and has not got it at once.
func (w *Worker) HoldsBack() bool { return w.askers != nil }
