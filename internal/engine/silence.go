package engine

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/recheck"
	"github.com/ucxrx/ucxrx/internal/silence"
)

var errSilent = fmt.Errorf("ucp: %w: its host has not answered over TCP for %v: check the cable, the route and any firewall",
	ErrPeerGone, silence.Limit)

// noticeRounds covers the steps in which UCX fails an endpoint, none of which it counts as an event.
const noticeRounds = 8

// sockets is the part of a Worker that finds cut cables. Its timer runs from the
// first endpoint or traffic for as long as the worker has TCP sockets.
type sockets struct {
	watch   *silence.Watch // nil without TCP
	timer   recheck.Timer[Worker]
	again   bool // there was news during the last scan
	cutting bool // endpoints that fail now do so for silence
}

func (w *Worker) watchSockets() {
	s := &w.sockets
	s.again = true
	if s.watch != nil && !s.timer.Scheduled() && !w.closing {
		s.timer.Schedule(silence.Every, (*Worker).scanSockets, w)
	}
}

func (w *Worker) scanSockets() {
	s := &w.sockets
	found := s.watch.Scan()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return
	}
	if s.watch.Cut() {
		s.cutting = true
		for range noticeRounds {
			w.settle() // even if the pools are full
		}
		s.cutting = false
		w.touch()
	}
	s.timer.Done()
	if found || s.again {
		w.watchSockets()
	}
	s.again = false
}
