package socket

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/wait"
)

// The goroutine that waits polls the socket, because handing a message from one goroutine
// to another costs as much as the network. One polls at a time, and the others sleep.

// Go preempts a goroutine after 10 ms, and its monitor thread is then busy for a while.
// So a poller yields before that, each time that it has put the takeover off this often.
const putOffsPerYield = 4

// waiters is the part of a polled socket that its waiting goroutines share.
type waiters struct {
	polling bool // a goroutine is, and has only dropped the lock for a moment
	putOffs int
	spinner wait.Spinner
	absence wait.Absence
}

// wait sends what is held back, since the caller may be waiting for the answer to it.
func (p *polled) wait(ctx context.Context, list *wait.List) (err error) {
	seen := list.Wakes()
	p.absence.End()
	if p.sleepers.Waking() == 0 {
		p.send()
	}
	if list.Wakes() == seen && p.admitPoller() {
		p.spin(ctx, list)
	}
	if list.Wakes() == seen {
		err = p.sleep(ctx, list)
	}
	p.leave()
	return err
}

// spin polls until list is woken, or that is no longer worth it. A Spin that the user has chosen needs no seat.
func (p *polled) spin(ctx context.Context, list *wait.List) {
	if p.network.Spin == 0 {
		if !seats.take(wait.Now()) {
			return
		}
		defer seats.leave()
	}
	p.spinner.Restart()
	list.SetPolled(true)
	for again := true; again; {
		again = p.poll(list) && ctx.Err() == nil
	}
	list.SetPolled(false)
}

// admitPoller leaves the polling to goroutines that have been woken, if there are any.
func (p *polled) admitPoller() bool {
	if p.stopped || p.polling || p.sleepers.Waking() > 0 {
		return false
	}
	if p.spinner.Allowed() {
		return true
	}
	p.spinner.Skip(wait.Now())
	return false
}

// poll looks at the socket once, and reports whether list's waiter should do so again.
func (p *polled) poll(list *wait.List) bool {
	seen, now := list.Wakes(), wait.Now()
	needed := func() bool { return list.Wakes() == seen && !p.stopped && p.sleepers.Waking() == 0 }
	if p.takeover.isNear(now) {
		p.putOffTakeover(now)
	}
	if !needed() {
		return false
	}
	p.unwatch()
	if !p.burst.On {
		p.send()
	}
	moved := p.move(p.fd.ready(p.full))
	if !needed() {
		p.spinner.Succeed()
		return false
	}
	return p.pause(now, moved) && needed()
}

// putOffTakeover comes about once in each Takeover, and so also sees that others get their turn.
func (p *polled) putOffTakeover(now time.Duration) {
	p.takeover.set(now)
	if p.interest != 0 { // the polling has only just begun
		return
	}
	seats.recount()
	p.putOffs++
	yield := p.putOffs%putOffsPerYield == 0
	p.stepAside(func() {
		if p.network.watcher.loop.Help() || yield {
			runtime.Gosched()
		}
	})
}

// stepAside runs f without the lock, and keeps the poller's place.
func (p *polled) stepAside(f func()) {
	p.polling = true
	p.mu.Unlock()
	f()
	p.mu.Lock()
	p.polling = false
}

// pause lets others have the lock or the core between two polls, and reports whether
// polling is still worth it.
func (p *polled) pause(now time.Duration, moved bool) bool {
	next, yield := wait.PollAgain, p.network.Group.Sleepers.Waking() > 0
	if moved {
		p.spinner.Restart()
	} else {
		next = p.spinner.AfterSilence(now, 0)
	}
	if next == wait.YieldCore {
		var took time.Duration
		var helped bool
		p.stepAside(func() {
			took = yieldCore()
			helped = p.network.watcher.loop.Help()
		})
		next = p.spinner.AfterYield(took)
		yield = yield || helped || seats.oneProc() && !p.spinner.Crowded()
	}
	if yield {
		p.stepAside(runtime.Gosched)
	}
	p.polling = true
	p.mu.GiveWay()
	p.polling = false
	return next != wait.GoToSleep
}

func yieldCore() (took time.Duration) {
	before := wait.Now()
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	return wait.Now() - before
}

// sleep hands the socket to the loop, unless a goroutine that has been woken will see to it.
func (p *polled) sleep(ctx context.Context, list *wait.List) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.sleepers.Waking() == 0 {
		p.park()
	}
	err := p.sleepers.Sleep(ctx, &p.mu, list)
	if p.sleepers.Waking() == 0 && p.out.size() > 0 {
		p.sendHeldCalls()
	}
	return err
}

// sendHeldCalls is for the last of the goroutines that they were held back for. If such a
// one has been quick to call again, they wait for that call too.
func (p *polled) sendHeldCalls() {
	if p.interest != 0 || !p.absence.Short() { // absences are measured only while the socket is polled
		p.send()
	} else if now := wait.Now(); p.holding.isNear(now) {
		p.holding.set(now)
	}
}

// leave makes sure that those who sleep are not left without a poller for long.
func (p *polled) leave() {
	if p.stopped || p.interest != 0 {
		return
	}
	group := p.network.Group
	group.Enter(&p.member)
	if p.takeover.due == 0 {
		p.takeover.set(wait.Now())
	}
	if p.sleepers.Asleep()+group.Sleepers.Asleep() > 0 && !p.polling && p.sleepers.Waking() == 0 {
		if !p.absence.Short() {
			p.park()
		}
		p.absence.Begin()
	}
}

func (p *polled) turn(members int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fed := &p.member.Fed
	seen := fed.Wakes()
	p.absence.End()
	switch {
	case p.fitsGroup(members) && p.admitPoller() && p.poll(fed):
	case fed.Wakes() != seen:
		p.leave()
	default:
		p.network.Group.Exit(&p.member)
		if p.sleepers.Waking() == 0 {
			p.park()
		}
	}
}

// fitsGroup reports whether a group that has so many members in use is to poll the socket.
func (p *polled) fitsGroup(members int) bool {
	now := wait.Now()
	if members > mostInTurn {
		seats.noteCrowd(now)
	}
	return p.network.Spin != 0 || !seats.crowded(now)
}
