// Package wait has the lock and the wait lists of goroutines that poll while they
// wait. It knows nothing of what they poll, and needs no cgo.
package wait

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Mutex guards a worker. A goroutine that polls holds it for long, and so
// watches for others that want it.
type Mutex struct {
	mu     sync.Mutex
	wanted atomic.Int32 // by this many goroutines
}

// handoverTries covers the few hundred nanoseconds in which a poller gives way.
const handoverTries = 2000

// Lock takes the mutex.
func (m *Mutex) Lock() { m.lockOr((*Mutex).lockContended) }

// lockOr takes its slow path as a parameter, which the compiler counts as cheap enough to
// inline Lock. That spares each message three calls.
func (m *Mutex) lockOr(contend func(*Mutex)) {
	if !m.mu.TryLock() {
		contend(m)
	}
}

func (m *Mutex) lockContended() {
	first := m.wanted.Add(1) == 1 // behind others, trying only delays them
	defer m.wanted.Add(-1)
	for try := 0; first && try < handoverTries; try++ {
		if m.mu.TryLock() {
			return
		}
	}
	m.mu.Lock()
}

// TryLock takes the mutex if it is free.
func (m *Mutex) TryLock() bool { return m.mu.TryLock() }

// Wanted counts the goroutines that wait for the mutex. A poller watches it.
func (m *Mutex) Wanted() *atomic.Int32 { return &m.wanted }

// Unlock drops the mutex.
func (m *Mutex) Unlock() { m.mu.Unlock() }

// GiveWay lets the goroutines that want the mutex have it. A plain Unlock and
// Lock would starve them, since it favours a running goroutine.
func (m *Mutex) GiveWay() {
	if m.wanted.Load() == 0 {
		return
	}
	m.Unlock()
	for try := 0; m.wanted.Load() != 0; try++ {
		if try == handoverTries {
			runtime.Gosched()
			break
		}
	}
	m.Lock()
}
