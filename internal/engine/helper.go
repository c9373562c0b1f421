package engine

import (
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// The loop goes to sleep at the first gap in a worker's traffic, and a waiting
// goroutine only after Spin. So for traffic that no goroutine waits for, such as a
// peer's transfers, a helper goroutine waits.
type helper struct {
	serving bool // service is polling the worker, and no waiting goroutine
	helping bool
	needed  wait.List
	runHelp func() // made once, as each go statement would allocate it
}

// ExpectMore is for a queue's owner that has answered a message by itself.
func (w *Worker) ExpectMore() {
	w.needed.WakeAll()
	if !w.serving || w.helping {
		return
	}
	if w.admitDriver() {
		w.helping = true
		go w.runHelp()
	}
}

// help leaves once it has woken a goroutine, which will poll for itself, or when
// only other traffic would keep it going.
func (w *Worker) help() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spinner.Restart()
	for seen, last := w.needed.Wakes(), wait.Now(); !w.othersWoken() && wait.Now()-last < 2*w.spinner.Limit(); {
		again := w.turn(&w.needed, w.spinner.Slice(), ucx.First)
		if w.needed.Wakes() != seen {
			seen, last = w.needed.Wakes(), wait.Now()
		} else if !again {
			break
		}
	}
	w.helping = false
	w.park()
}
