package rxpool

import (
	"fmt"
	"math/bits"
	"slices"
)

// In Probe mode buffers come in size classes, the powers of two. The queue is
// offered buffers of one class, and posts one when a message of that class is
// waiting. For any other message it calls unfit.

const smallestClass = 4 << 10

// shelves hold Probe's buffers that are not in use.
type shelves struct {
	shelf [bits.UintSize][]*descriptor // by the length of the size in bits

	waitingFor  int // the class that the next message needs and has not got, or 0
	least, most int // the sizes that it is for
}

func shelfOf(class int) int { return bits.Len(uint(class - 1)) }

func (p *Pool) shelve(d *descriptor) {
	i := shelfOf(len(d.mem))
	p.shelf[i] = append(p.shelf[i], d)
}

func (p *Pool) unfit(size int) {
	class := min(powerOfTwo(max(size, smallestClass)), p.cfg.MaxSize)
	p.least, p.most = powerOfTwo(class)/2+1, class
	if size > p.cfg.MaxSize { // any buffer will do to consume it
		class = min(smallestClass, p.cfg.MaxSize)
		p.least, p.most = size, size
	} else if class <= smallestClass {
		p.least = 0
	}
	p.waitingFor, p.offerSize = class, 0
	for _, d := range p.withdraw() {
		p.inUse--
		p.shelve(d)
	}
	p.fit()
}

// fit offers a buffer for the waiting message, if Depth and MaxBytes allow.
func (p *Pool) fit() {
	class := p.waitingFor
	if class == 0 || p.inUse >= p.depth() || p.state != running {
		return
	}
	shelf := &p.shelf[shelfOf(class)]
	if len(*shelf) == 0 {
		if !p.evict(p.stats.ReservedBytes + class - p.cfg.MaxBytes) {
			if p.inUse == 0 {
				p.pendingError = errAllStuck
				p.alert()
			}
			return
		}
		d, err := p.newDescriptor(class)
		if err != nil {
			p.pendingError = fmt.Errorf("rxpool: no memory for the next message, which is still waiting: %w", err)
			p.alert()
			return
		}
		p.shelve(d)
	}
	// A few at a time, since the next change of class takes them all back.
	n := min(len(*shelf), p.depth()-p.inUse, max(hotBytes/class, 1))
	for _, d := range (*shelf)[len(*shelf)-n:] {
		p.q.Offer(d.slot)
	}
	*shelf = (*shelf)[:len(*shelf)-n]
	p.inUse += n
	p.waitingFor, p.offerSize = 0, class
	p.stats.BufferSize = max(p.stats.BufferSize, class)
	p.q.Accept(p.least, p.most)
}

// evict frees shelved buffers, the largest first, and reports whether that gave
// need bytes.
func (p *Pool) evict(need int) bool {
	for i := len(p.shelf) - 1; i >= 0 && need > 0; i-- {
		n := 0
		for ; n < len(p.shelf[i]) && need > 0; n++ {
			need -= len(p.shelf[i][n].mem)
			p.free(p.shelf[i][n])
		}
		p.shelf[i] = slices.Delete(p.shelf[i], 0, n)
	}
	return need <= 0
}
