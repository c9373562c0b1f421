package contender

import (
	"cmp"
	"sync"
)

// callers are goroutines that call at once. They outlive a pass, so that the
// warm-up pays for their start and their stacks.
type callers struct {
	orders []chan int64 // for each goroutine, how many calls to make
	errs   []error
	busy   sync.WaitGroup
}

func startCallers(count int, call func(n int64) error) *callers {
	c := &callers{orders: make([]chan int64, count), errs: make([]error, count)}
	for i := range c.orders {
		c.orders[i] = make(chan int64, 1)
		go func() {
			for n := range c.orders[i] {
				c.errs[i] = call(n)
				c.busy.Done()
			}
		}()
	}
	return c
}

// call shares n calls evenly, and waits for them.
func (c *callers) call(n int64) error {
	count := min(int64(len(c.orders)), n)
	c.busy.Add(int(count))
	for i := range count {
		c.orders[i] <- (n + i) / count
	}
	c.busy.Wait()
	return cmp.Or(c.errs[:count]...)
}

// stop must not overlap with call.
func (c *callers) stop() {
	for _, orders := range c.orders {
		close(orders)
	}
}
