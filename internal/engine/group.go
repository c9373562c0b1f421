package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Group is a wait list for what any of several workers may bring. Its waiter
// polls, in turn, the workers that are in use; the loop has the others.
//
// Its mutex guards what the workers bring, and is taken after a worker's.
type Group struct {
	sync.Mutex
	list     WaitList
	sleepers sleepers
	idlers   sleepers // in Sleep, who need no driver
	absence  absence
	inUse    []*Worker
	turns    int
}

// membership is the part of a Worker that belongs to its group.
type membership struct {
	group *Group   // or nil
	inUse bool     // it is among the group's
	fed   WaitList // woken when it has brought something
}

// Await polls or sleeps until the group is woken or ctx ends. The caller holds
// the lock. It is dropped meanwhile, so callers check their condition again.
func (g *Group) Await(ctx context.Context) (err error) {
	seen := g.list.wakes
	if !g.list.polled {
		g.absence.end()
		g.list.polled = true
		for len(g.inUse) > 0 && g.list.wakes == seen && err == nil {
			g.pollNext()
			err = ctx.Err()
		}
		g.list.polled = false
	}
	switch {
	case g.list.wakes != seen:
		err = nil
	case err == nil:
		return g.sleepers.sleep(ctx, g, &g.list)
	}
	if len(g.inUse) > 1 && g.list.first != nil { // the others need a driver too
		if !g.absence.short() {
			g.list.WakeOne()
		}
		g.absence.begin()
	}
	return err
}

// Sleep is Await for a list that no worker's traffic wakes. It never polls.
func (g *Group) Sleep(ctx context.Context, list *WaitList) error { return g.idlers.sleep(ctx, g, list) }

func (g *Group) pollNext() {
	g.turns++
	if g.turns >= len(g.inUse) {
		g.turns = 0
	}
	w, alone := g.inUse[g.turns], len(g.inUse) == 1
	g.Unlock()
	w.mu.Lock()
	w.turnForGroup(alone)
	w.mu.Unlock()
	g.Lock()
}

func (w *Worker) turnForGroup(alone bool) {
	seen := w.fed.wakes
	slice := w.spinner.slice()
	if !alone {
		slice = 0
	}
	w.absence.end()
	if w.admitDriver() && w.turn(&w.fed, slice, ucx.First) {
		return
	}
	if w.fed.wakes != seen {
		w.leave()
		return
	}
	w.exitGroup()
	w.park()
}

// Brought wakes one waiter for what w has brought. The caller holds both locks.
func (g *Group) Brought(w *Worker) {
	w.fed.wakes++
	if !w.inUse {
		g.add(w)
	}
	g.list.WakeOne()
}

// WakeOne is the WaitList's. The caller holds the lock.
func (g *Group) WakeOne() { g.list.WakeOne() }

// WakeAll is the WaitList's. The caller holds the lock.
func (g *Group) WakeAll() { g.list.WakeAll() }

func (g *Group) add(w *Worker) {
	w.inUse = true
	g.inUse = append(g.inUse, w)
}

// enterGroup has the group's waiter poll w.
func (w *Worker) enterGroup() {
	if w.group != nil && !w.inUse {
		w.group.Lock()
		w.group.add(w)
		w.group.Unlock()
	}
}

func (w *Worker) exitGroup() {
	if g := w.group; w.inUse {
		w.inUse = false
		g.Lock()
		g.inUse = slices.DeleteFunc(g.inUse, func(other *Worker) bool { return other == w })
		g.Unlock()
	}
}
