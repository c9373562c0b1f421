package evloop

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T) *Loop {
	l, err := New()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

// readable returns a pipe that holds one byte.
func readable(t *testing.T) (r, w int) {
	var fds [2]int
	require.NoError(t, unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK))
	t.Cleanup(func() { require.NoError(t, unix.Close(fds[0])) })
	_, err := unix.Write(fds[1], []byte{1})
	require.NoError(t, err)
	return fds[0], fds[1]
}

func next[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(time.Minute):
		require.FailNow(t, "timed out")
	}
	return value
}

// turns waits until the loop has polled twice more.
func turns(t *testing.T, l *Loop) {
	for range 3 {
		ran := make(chan struct{})
		require.True(t, l.Post(func() { close(ran) }))
		next(t, ran)
	}
}

func TestOneShotIsSilentUntilModified(t *testing.T) {
	l := start(t)
	r, w := readable(t)
	seen := make(chan Events, 100)
	watch, err := l.Add(r, Read|OneShot, func(e Events) { seen <- e })
	require.NoError(t, err)
	require.Equal(t, Read, next(t, seen))
	turns(t, l)
	require.Empty(t, seen)

	require.NoError(t, watch.Modify(Write|OneShot))
	watch.Suspend()
	require.NoError(t, unix.Close(w))
	turns(t, l)
	require.Empty(t, seen)
	require.NoError(t, watch.Modify(OneShot))
	require.Equal(t, Read|Write, next(t, seen), "a hang-up is reported whatever the interest")
	next(t, watch.Remove())
	require.ErrorIs(t, watch.Modify(Read), net.ErrClosed)
}

func TestPersistentWatchNeverRunsAfterRemoval(t *testing.T) {
	l := start(t)
	_, w := readable(t)
	defer unix.Close(w)
	for range 200 {
		var runs atomic.Int64
		watch, err := l.Add(w, Write, func(Events) { runs.Add(1) })
		require.NoError(t, err)
		turns(t, l)
		next(t, watch.Remove())
		before := runs.Load()
		require.Greater(t, before, int64(1))
		turns(t, l)
		require.Equal(t, before, runs.Load())
	}
}

func TestRemovalDuringDispatch(t *testing.T) {
	l := start(t)
	var watches [2]*Watch
	var runs atomic.Int64
	added := make(chan error)
	var fds [2]int
	for i := range fds {
		r, w := readable(t)
		require.NoError(t, unix.Close(w))
		fds[i] = r
	}
	l.Post(func() { // both become ready in one poll; whichever runs first removes both
		for i, fd := range fds {
			var err error
			watches[i], err = l.Add(fd, Read, func(Events) {
				runs.Add(1)
				watches[0].Remove()
				watches[1].Remove()
			})
			added <- err
		}
	})
	require.NoError(t, next(t, added))
	require.NoError(t, next(t, added))
	turns(t, l)
	require.EqualValues(t, 1, runs.Load())
}

func TestEveryPostedTaskRunsOnceEvenAtClose(t *testing.T) {
	l := start(t)
	var accepted atomic.Int64
	ran := int64(0)
	var posters sync.WaitGroup
	for i := range 8 {
		posters.Add(1)
		go func() {
			defer posters.Done()
			for n := 0; n < 20_000 && l.Post(func() { ran++ }); n++ {
				accepted.Add(1)
			}
			if i == 0 {
				_ = l.Close()
			}
		}()
	}
	posters.Wait()
	require.Equal(t, accepted.Load(), ran)
	require.False(t, l.Post(func() {}))
	_, err := l.Add(0, Read, func(Events) {})
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestTimerFiresOnceAtItsLatestSetting(t *testing.T) {
	l := start(t)
	fired := make(chan time.Time, 10)
	timer, err := l.NewTimer(func() { fired <- time.Now() })
	require.NoError(t, err)
	defer timer.Close()
	timer.Set(time.Hour)
	set := time.Now()
	timer.Set(10 * time.Millisecond)
	require.GreaterOrEqual(t, next(t, fired).Sub(set), 10*time.Millisecond)
	turns(t, l)
	require.Empty(t, fired)
}
