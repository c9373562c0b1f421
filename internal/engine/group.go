package engine

import (
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// membership is the part of a Worker that belongs to its group.
type membership struct {
	group  *wait.Group // or nil
	member wait.Member
}

// Member is the worker's place in its group.
func (w *Worker) Member() *wait.Member { return &w.member }

func (w *Worker) turnForGroup(members int) {
	w.mu.Lock()
	w.pollForGroup(members == 1)
	w.mu.Unlock()
}

func (w *Worker) pollForGroup(alone bool) {
	fed := &w.member.Fed
	seen, slice := fed.Wakes(), w.spinner.Slice()
	if !alone {
		slice = 0
	}
	w.absence.End()
	if w.admitDriver() && w.turn(fed, slice, ucx.First) {
		return
	}
	if fed.Wakes() != seen {
		w.leave()
		return
	}
	w.exitGroup()
	w.park()
}

func (w *Worker) enterGroup() {
	if w.group != nil {
		w.group.Enter(&w.member)
	}
}

func (w *Worker) exitGroup() {
	if w.group != nil {
		w.group.Exit(&w.member)
	}
}
