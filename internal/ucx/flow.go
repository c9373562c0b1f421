package ucx

// #include "ucx.h"
import "C"

// ControlFlow has the endpoint wait for its peer's grants, which only a ucxrx worker gives.
// A message of segmentFrom bytes or more counts as one of the peer's receive buffers, too.
func (ep *Endpoint) ControlFlow(segmentFrom int) {
	ep.flow.enabled, ep.flow.segment_from = true, C.size_t(segmentFrom)
}

// TakeAsked reports whether an endpoint has asked for a grant since the last call.
func (w *Worker) TakeAsked() bool { return take(&w.asked) }

// HeldBack reports that sends wait for a grant.
func (ep *Endpoint) HeldBack() bool { return ep.flow.held.head != nil }

// HoldsBack reports that a sender has asked for a grant, and has not got it at once.
func (w *Worker) HoldsBack() bool { return w.askers != nil }
