package testpeer

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Context ends after Patience.
func Context(t testing.TB) context.Context { return Within(t, Patience) }

// Within ends after d.
func Within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

// Expiring returns a context whose deadline passes when the test calls expire.
func Expiring(t testing.TB) (ctx context.Context, expire func()) {
	ctx, expire = context.WithCancel(Context(t))
	return expiring{ctx}, expire
}

type expiring struct{ context.Context }

func (c expiring) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

// Value hides the inner context, whose error derived contexts would otherwise take.
func (expiring) Value(any) any { return nil }

// Impatient returns a context whose deadline passes when a call goes to sleep on it.
func Impatient(t testing.TB) context.Context {
	ctx, expire := Expiring(t)
	return watched{ctx, expire}
}

// watched relies on the library's asking for Done only when it is about to sleep.
type watched struct {
	context.Context
	onSleep func()
}

func (c watched) Done() <-chan struct{} {
	c.onSleep()
	return c.Context.Done()
}

// Blocked starts call on another goroutine, and returns once it has gone to sleep or ended.
func Blocked(t testing.TB, call func(context.Context) error) <-chan error {
	t.Helper()
	result, asleep := make(chan error, 1), make(chan struct{})
	ctx := watched{Context(t), sync.OnceFunc(func() { close(asleep) })}
	go func() {
		result <- call(ctx)
		ctx.onSleep()
	}()
	Await(t, asleep)
	return result
}

// Await receives from c, and fails the test after Patience.
func Await[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		require.FailNow(t, "timed out")
	}
	return value
}

// Eventually polls ok, and fails the test after limit.
func Eventually(t testing.TB, limit time.Duration, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !ok(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "not within %v: %s", limit, what)
	}
}
