package engine

import "github.com/ucxrx/ucxrx/internal/evloop"

// NewAlarm gives a timer whose handler runs under the worker's lock. The caller closes
// it before the worker, and the handler may still run once after that.
func (w *Worker) NewAlarm(handler func()) (*evloop.Timer, error) {
	timer, err := w.context.loop.NewTimer(w.forLoop(handler))
	if err != nil {
		return nil, systemFailure("create timer", err)
	}
	return timer, nil
}
