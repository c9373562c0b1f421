package wait

import (
	"context"
	"slices"
	"sync"
)

// Group is a List for what any of several members may bring. Its waiter polls, in
// turn, the members that are in use; the others must wake by themselves.
//
// Its mutex guards what the members bring, and is taken after a member's.
type Group struct {
	sync.Mutex
	Sleepers Sleepers // in Await

	list    List
	idlers  Sleepers // in Sleep, who need no poller
	absence Absence
	inUse   []*Member
	turns   int
}

// Member is something that a Group polls. Its own lock guards it.
type Member struct {
	// Turn polls for a moment, and is told how many members are in use. It runs
	// without a lock, and calls Exit once polling is no longer worth it.
	Turn func(members int)
	// Fed is woken when the member has brought something.
	Fed List

	inUse bool
}

// Await polls or sleeps until the group is woken or ctx ends. The caller holds
// the lock. It is dropped meanwhile, so callers check their condition again.
func (g *Group) Await(ctx context.Context) (err error) {
	seen := g.list.wakes
	if !g.list.polled {
		g.absence.End()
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
		return g.Sleepers.Sleep(ctx, g, &g.list)
	}
	if len(g.inUse) > 1 && !g.list.asleep.Empty() { // the others need a poller too
		if !g.absence.Short() {
			g.list.WakeOne()
		}
		g.absence.Begin()
	}
	return err
}

// Sleep is Await for a list that no member's traffic wakes. It never polls.
func (g *Group) Sleep(ctx context.Context, list *List) error { return g.idlers.Sleep(ctx, g, list) }

func (g *Group) pollNext() {
	g.turns++
	if g.turns >= len(g.inUse) {
		g.turns = 0
	}
	m, members := g.inUse[g.turns], len(g.inUse)
	g.Unlock()
	m.Turn(members)
	g.Lock()
}

// Brought wakes one waiter for what m has brought. The caller holds both locks.
func (g *Group) Brought(m *Member) {
	m.Fed.wakes++
	if !m.inUse {
		g.add(m)
	}
	g.list.WakeOne()
}

// WakeOne is the List's. The caller holds the lock.
func (g *Group) WakeOne() { g.list.WakeOne() }

// WakeAll is the List's. The caller holds the lock.
func (g *Group) WakeAll() { g.list.WakeAll() }

func (g *Group) add(m *Member) {
	m.inUse = true
	g.inUse = append(g.inUse, m)
}

// Enter has the group's waiter poll m. The caller holds m's lock alone.
func (g *Group) Enter(m *Member) {
	if !m.inUse {
		g.Lock()
		g.add(m)
		g.Unlock()
	}
}

// Exit undoes Enter.
func (g *Group) Exit(m *Member) {
	if m.inUse {
		m.inUse = false
		g.Lock()
		g.inUse = slices.DeleteFunc(g.inUse, func(other *Member) bool { return other == m })
		g.Unlock()
	}
}
