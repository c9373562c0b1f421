package wait

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestListWakesTheOldestThatIsStillThere(t *testing.T) {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	var (
		mu      sync.Mutex
		all     Sleepers
		list    List
		results [4]chan error
		cancels [4]context.CancelFunc
	)
	for i := range results {
		var own context.Context
		own, cancels[i] = context.WithCancel(ctx)
		results[i] = make(chan error, 1)
		go func() {
			mu.Lock()
			defer mu.Unlock()
			results[i] <- all.Sleep(own, &mu, &list)
		}()
		for int(all.asleep.Load()) == i && ctx.Err() == nil {
			runtime.Gosched()
		}
	}
	cancels[1]()
	require.ErrorIs(t, <-results[1], context.Canceled)

	mu.Lock()
	cancels[0]() // it has not left the list yet, so it must take the wake-up
	list.WakeOne()
	list.WakeOne()
	mu.Unlock()
	require.NoError(t, <-results[0])
	require.NoError(t, <-results[2])

	mu.Lock()
	list.polled = true
	list.WakeOne()
	require.EqualValues(t, 1, all.asleep.Load(), "the poller takes it")
	list.WakeAll()
	mu.Unlock()
	require.NoError(t, <-results[3])
	require.Zero(t, all.waking.Load())
}
