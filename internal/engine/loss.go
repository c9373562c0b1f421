package engine

import (
	"errors"
	"sync"

	"github.com/ucxrx/ucxrx/internal/address"
)

// Some messages go missing before any receive has matched them, so nobody can say whose they
// were. Every kind of receive is then told once, in place of a wait that might never end.

var (
	errStarved = errors.New("ucp: messages may have been dropped: UCX could not get memory for those that no receive had taken: " +
		"check kernel.shmmni, /dev/shm and ulimit -v, and lower WorkerConfig.MaxBacklog")
	errNativeAddress = errors.New("ucp: Address.Native has given nil for this worker, which no other UCX program " +
		"can send to: set Config.NativePeers")
)

// losses is the part of a Worker that keeps the news for receives that come later.
type losses struct {
	forPlain error // until a plain receive or a probe has reported it
	forQueue error // if the worker had no queue
}

func (w *Worker) reportLoss(err error) {
	w.losses.forPlain = err
	for _, o := range w.ops.all {
		if r, plain := o.owner.(*Receive); plain {
			r.loss = err
			o.waiters.WakeAll()
		}
	}
	if len(w.queues) == 0 {
		w.losses.forQueue = err
	}
	for _, q := range w.queues {
		q.owner.Loss(err)
	}
}

// TakeLoss gives a new queue's owner the loss, if any, that no queue was there to hear of.
func (q *Queue) TakeLoss() error { return take(&q.w.losses.forQueue) }

func take(news *error) error {
	err := *news
	*news = nil
	return err
}

// workersByOrigin has the open workers of this process.
var workersByOrigin sync.Map

// RefuseNativeAddress tells the receives of a worker, if it is in this process, that its
// address was wanted for another program. They would wait for that program in vain.
func RefuseNativeAddress(origin address.Origin) {
	found, _ := workersByOrigin.Load(origin)
	if w, ok := found.(*Worker); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.reportLoss(errNativeAddress)
	}
}
