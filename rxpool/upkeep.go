package rxpool

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Upkeep gives memory back and replaces stuck descriptors. It runs on a timer,
// but only from the arrival of traffic until there is nothing left to do.

const (
	// trimEvery is how long memory must go unused before it is given back.
	trimEvery = time.Second
	// keepResident bytes of each buffer are not worth trimming.
	keepResident = 16 << 10
	// trimBudget bounds the bytes given back in one hold of the lock.
	trimBudget = 32 << 20
	// maxStuck descriptors are replaced. Further ones reduce the depth.
	maxStuck = 8192
)

var errAllStuck = errors.New("rxpool: dead or stopped senders have left all descriptors, or all of MaxBytes, " +
	"stuck in half-arrived messages, which only closing the worker frees: replace the worker")

type upkeep struct {
	timer     *time.Timer
	scheduled bool
	sinceTrim time.Duration
	recent    int // the largest message since the last trim

	// sightings say, oldest first, for how long receives have been matched.
	sightings []sighting
}

// sighting covers the receives with a Seq below before.
type sighting struct {
	before uint64
	age    time.Duration
}

func (p *Pool) period() time.Duration {
	return max(min(p.cfg.StallTime/4, trimEvery/2), time.Millisecond)
}

func (p *Pool) schedule() {
	if !p.scheduled {
		p.scheduled = true
		p.timer.Reset(p.period())
	}
}

func (p *Pool) tend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scheduled = false
	if p.state == closed {
		return
	}
	p.findStuck()
	p.sinceTrim += p.period()
	if p.sinceTrim >= trimEvery {
		p.trim(false)
	}
	if p.state != closed && (len(p.sightings) > 0 || slices.ContainsFunc(p.descriptors, trimmable)) {
		p.schedule()
	}
}

func trimmable(d *descriptor) bool { return d != nil && d.touched > keepResident && !d.stuck }

func wholePages(n int) int {
	page := os.Getpagesize()
	return (n + page - 1) / page * page
}

// touch notes that d's first n bytes are resident.
func (p *Pool) touch(d *descriptor, n int) {
	n = min(wholePages(n), len(d.mem))
	p.stats.ResidentBytes += n - d.touched
	p.stats.PeakResidentBytes = max(p.stats.PeakResidentBytes, p.stats.ResidentBytes)
	d.touched = n
}

// reoffer undoes withdraw, keeping the warmest descriptor on top.
func (p *Pool) reoffer(withdrawn []*descriptor) {
	for _, d := range slices.Backward(withdrawn) {
		p.q.Offer(d.slot)
	}
}

// Trim gives back the pages of all idle buffers now. The pool does so by itself
// once they have gone unused for a second or two.
func (p *Pool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trim(true)
}

// trim gives back the pages that recent messages did not need. It only touches
// descriptors whose cancel UCX has confirmed: a message may be filling the rest.
func (p *Pool) trim(all bool) {
	recent := p.recent
	p.recent, p.sinceTrim = 0, 0
	for more := true; more && p.state == running; {
		budget := trimBudget
		trimOne := func(d *descriptor) {
			keep := keepResident
			if d.usualSize != unused && !all {
				keep = max(keep, recent, p.recent)
			}
			// Half the pages, at least, or steady traffic of varying size would fault them in again.
			if budget > 0 && d.touched > 2*keep-keepResident {
				budget -= d.touched - keep
				p.touch(d, keep)
				ucx.Trim(d.mem[d.touched:])
				p.stats.Trimmed++
			}
		}
		withdrawn := p.withdraw()
		for _, d := range withdrawn {
			trimOne(d)
		}
		p.reoffer(withdrawn)
		for _, shelf := range p.shelf {
			for _, d := range shelf {
				trimOne(d)
			}
		}
		more = budget <= 0
		p.mu.Unlock() // let messages through
		p.mu.Lock()
	}
	for _, d := range p.descriptors {
		if d != nil {
			d.usualSize = unused
		}
	}
}

// findStuck abandons the receives that have been matched for StallTime. UCX
// does not say which are matched, but those are the ones that a cancel leaves.
func (p *Pool) findStuck() {
	p.reoffer(p.withdraw())
	matched, oldest := p.q.Posted(), p.q.OldestSeq()
	p.sightings = slices.DeleteFunc(p.sightings, func(s sighting) bool { return s.before <= oldest })
	if matched == 0 {
		return
	}
	next := p.q.NextSeq()
	if !p.q.Stalled() { // a stalled worker moves no message
		p.age()
	} else if len(p.sightings) > 0 {
		return
	}
	p.sightings = append(p.sightings, sighting{before: next})
}

func (p *Pool) age() {
	for i := range p.sightings {
		s := &p.sightings[i]
		s.age += p.period()
		if s.age < p.cfg.StallTime {
			continue
		}
		for p.q.OldestSeq() < s.before {
			d := p.descriptors[p.q.Abandon().ID()]
			d.stuck, d.usualSize = true, unused
			p.shrink(d)
			p.stats.Stuck++
			p.inUse--
		}
		p.restock()
		p.alert() // Ordered and Drain go on without them
	}
}

// shrink leaves a stuck descriptor only the pages that its message can fill. If the sender has
// died, UCX keeps it until the worker closes. Probe's buffers have their messages' sizes already.
func (p *Pool) shrink(d *descriptor) {
	keep := wholePages(max(d.slot.MatchedSize(), 1))
	if p.cfg.Mode == Probe || keep >= len(d.mem) {
		return
	}
	p.touch(d, min(d.touched, keep))
	p.stats.ReservedBytes -= len(d.mem) - keep
	ucx.Unmap(d.mem[keep:])
	d.mem = d.mem[:keep:keep]
	d.slot.SetMemory(d.mem)
}

// unstick takes back a descriptor that has completed after all.
func (p *Pool) unstick(d *descriptor) {
	d.stuck = false
	p.q.Reclaim(d.slot)
	p.stats.Stuck--
	p.inUse++
}

// depth is how many descriptors may be in use.
func (p *Pool) depth() int { return p.cfg.Depth - max(p.stats.Stuck-maxStuck, 0) }
