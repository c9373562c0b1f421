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
	oneProc bool // GOMAXPROCS is 1: no other goroutine runs unless we yield
	putOffs int
	spinner wait.Spinner
	absence wait.Absence
}

func (p *polled) wait(ctx context.Context, list *wait.List) (err error) {
	seen := list.Wakes()
	p.absence.End()
	if p.sleepers.Waking() == 0 {
		p.send()
	}
	if list.Wakes() == seen && p.admitPoller() {
		p.spinner.Restart()
		list.SetPolled(true)
		for again := true; again; {
			again = p.poll(list) && ctx.Err() == nil
		}
		list.SetPolled(false)
	}
	if list.Wakes() == seen {
		err = p.sleep(ctx, list)
	}
	p.leave()
	return err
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
	yield := p.network.Group.Sleepers.Waking() > 0
	if p.takeover.isNear(now) {
		if p.interest == 0 && p.network.watcher.loop.HasWork() {
			return false // Go runs the loop only once some goroutine sleeps, if all its threads are busy
		}
		yield = p.putOffTakeover(now) || yield
	}
	p.unwatch()
	if !p.burst.On {
		p.send()
	}
	moved := p.move(p.fd.ready(p.full))
	switch {
	case list.Wakes() != seen || p.sleepers.Waking() > 0:
		p.spinner.Succeed()
		return false
	case p.stopped:
		return false
	}
	return p.pause(now, moved, yield) && list.Wakes() == seen && !p.stopped && p.sleepers.Waking() == 0
}

// putOffTakeover reports whether it is time to yield to Go's scheduler.
func (p *polled) putOffTakeover(now time.Duration) bool {
	p.takeover.set(now)
	p.oneProc = runtime.GOMAXPROCS(0) == 1
	p.putOffs++
	return p.putOffs%putOffsPerYield == 0
}

// pause lets others have the lock or the core between two polls, and reports whether
// polling is still worth it.
func (p *polled) pause(now time.Duration, moved, yield bool) bool {
	next := wait.PollAgain
	if moved {
		p.spinner.Restart()
	} else {
		next = p.spinner.AfterSilence(now, 0)
	}
	p.polling = true
	if next == wait.YieldCore {
		p.mu.Unlock()
		before := wait.Now()
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		took := wait.Now() - before
		p.mu.Lock()
		next = p.spinner.AfterYield(took)
		yield = yield || p.oneProc && !p.spinner.Crowded()
	}
	if yield {
		p.mu.Unlock()
		runtime.Gosched()
		p.mu.Lock()
	}
	p.mu.GiveWay()
	p.polling = false
	return next != wait.GoToSleep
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
	if p.sleepers.Waking() == 0 {
		p.send() // the calls that were held back for those who woke up
	}
	return err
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

func (p *polled) turn() {
	p.mu.Lock()
	defer p.mu.Unlock()
	fed := &p.member.Fed
	seen := fed.Wakes()
	p.absence.End()
	switch {
	case p.admitPoller() && p.poll(fed):
	case fed.Wakes() != seen:
		p.leave()
	default:
		p.network.Group.Exit(&p.member)
		if p.sleepers.Waking() == 0 {
			p.park()
		}
	}
}
