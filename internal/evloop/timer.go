package evloop

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Timer runs a handler on the loop. Unlike Go's timers it is precise below a
// millisecond, and putting it off wakes no thread.
type Timer struct {
	fd    int
	watch *Watch
}

// NewTimer returns a timer that is not set.
func (l *Loop) NewTimer(handler func()) (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("create timerfd: %w", err)
	}
	watch, err := l.Add(fd, Read, func(Events) {
		var count [8]byte
		if _, err := unix.Read(fd, count[:]); err == nil { // else it was set again meanwhile
			handler()
		}
	})
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &Timer{fd: fd, watch: watch}, nil
}

// Set makes the handler run once, after d, in place of any earlier setting.
func (t *Timer) Set(d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(d, 1)))}
	_ = unix.TimerfdSettime(t.fd, 0, &spec, nil) // fails only for arguments that cannot occur
}

// Stop undoes Set.
func (t *Timer) Stop() { _ = unix.TimerfdSettime(t.fd, 0, new(unix.ItimerSpec), nil) }

// Close waits until the handler is not running and never will again. It must
// not be called on the loop, and Set must not be called after it.
func (t *Timer) Close() {
	<-t.watch.Remove()
	_ = unix.Close(t.fd)
}
