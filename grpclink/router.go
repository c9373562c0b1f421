package grpclink

import (
	"sync"

	"github.com/ucxrx/ucxrx/link"
)

// router takes each frame to its call.
type router struct {
	mu    sync.RWMutex
	calls map[callID]receiver
}

type callID struct {
	peer   *link.Peer
	number uint32
}

type receiver interface {
	// receive does not keep the frame's body.
	receive(frame)
	end(cause error)
}

// add reports false if the number is taken.
func (r *router) add(id callID, to receiver) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id.number == 0 || r.calls[id] != nil {
		return false
	}
	if r.calls == nil {
		r.calls = make(map[callID]receiver)
	}
	r.calls[id] = to
	return true
}

func (r *router) remove(id callID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, id)
}

// route drops the frames of a call that has ended, whose other side hears of that anyway.
func (r *router) route(m link.Message) {
	r.mu.RLock()
	to := r.calls[callID{m.From(), m.Tag()}]
	r.mu.RUnlock()
	if to == nil {
		return
	}
	if fr, err := parseFrame(m.Bytes()); err != nil {
		to.end(err)
	} else {
		to.receive(fr)
	}
}
