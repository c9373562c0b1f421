package ucp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/ucp"
)

func withRMA(s *tp.Setup) { s.UCX.RMA = true }

func (r *rig) memory(kind tp.Memory, size int) *ucp.Buffer {
	r.Helper()
	b, err := kind.New(r.context, size)
	require.NoError(r, err)
	r.Cleanup(func() { _ = b.Close() }) // a test may leave gets pending
	return b
}

func (r *rig) remote(ep *ucp.Endpoint, key ucp.Key) *ucp.Remote {
	r.Helper()
	remote, err := ep.Remote(tp.Context(r), key)
	require.NoError(r, err)
	return remote
}

func (r *rig) wait(request ucp.Request, err error) {
	r.Helper()
	require.NoError(r, err)
	require.NoError(r, request.Wait(tp.Context(r)))
}

// failsUntilGone is for a peer that has been killed. Its shared memory outlives it.
func (r *rig) failsUntilGone(ep *ucp.Endpoint, remote *ucp.Remote, b *ucp.Buffer) {
	r.Helper()
	var err error
	tp.Eventually(r, tp.Patience, "a get fails", func() bool {
		var request ucp.Request
		request, err = remote.StartGet(0, b, 0, remote.Size())
		err = errors.Join(err, request.Wait(tp.Context(r)))
		return err != nil
	})
	require.ErrorIs(r, err, ucp.ErrPeerGone)
	require.ErrorIs(r, second(remote.StartPut(0, b, 0, 1)), ucp.ErrPeerGone)
	require.ErrorIs(r, ep.Flush(tp.Context(r)), ucp.ErrPeerGone)
	require.NoError(r, remote.Close())
}

func exposure(kind tp.Memory, size int) tp.Exposure {
	return tp.Exposure{Kind: kind, Msg: tp.Msg{Tag: 1, Size: size}}
}

func TestPutAndGetMoveExactlyTheirBytes(t *testing.T) {
	const size = 300 * kib
	everywhereWith(t, withRMA, func(r *rig) {
		for _, cfg := range errorModes {
			peer, ep := r.receiver(cfg)
			for _, kind := range tp.Memories {
				remote, b := r.remote(ep, peer.Expose(exposure(kind, size))), r.memory(kind, size)
				require.Equal(r, size, remote.Size())
				require.Equal(r, make([]byte, size), b.Bytes())
				theirs := tp.Fill(1, make([]byte, size))
				for i, n := range []int{0, 1, 100, 8 * kib, 64*kib + 1, size - 7} {
					ours := bytes.Clone(tp.Fill(ucp.Tag(2+i), b.Bytes()))
					r.wait(remote.StartGet(7, b, 3, n))
					copy(ours[3:], theirs[7:7+n])
					require.True(r, bytes.Equal(ours, b.Bytes()), "get of %d, %s", n, kind)

					r.wait(remote.StartPut(size-n, b, 0, n))
					require.NoError(r, ep.Flush(tp.Context(r)))
					copy(theirs[size-n:], ours)
					require.True(r, bytes.Equal(theirs, peer.Exposed()), "put of %d, %s", n, kind)
				}
				require.NoError(r, errors.Join(remote.Close(), b.Close()))
			}
			require.NoError(r, ep.Close())
		}
	})
}

func TestBadKeysAndBoundsAreErrors(t *testing.T) {
	everywhereWith(t, withRMA, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		key, ctx, b := peer.Expose(exposure("mapped", 100)), tp.Context(r), r.buffer(200)
		for i := range key {
			damaged := slices.Clone(key)
			damaged[i] ^= 0x10
			for _, bad := range []ucp.Key{damaged, key[:i]} {
				require.ErrorContains(r, second(ep.Remote(ctx, bad)), "whole and unchanged")
				native, _, _ := bad.Native()
				require.Nil(r, native)
			}
		}
		native, start, size := key.Native()
		require.ErrorContains(r, second(ep.Remote(ctx, native)), "KeyFromNative")
		require.ErrorContains(r, second(ep.Remote(ctx, ucp.KeyFromNative(nil, start, size))), "no UCX key")
		require.ErrorContains(r, second(ep.Remote(ctx, ucp.KeyFromNative(native, start, -1))), "no process has")
		own, err := r.context.Expose(b)
		require.NoError(r, err)
		require.ErrorContains(r, second(ep.Remote(ctx, own)), "not from this endpoint's peer")

		remote := r.remote(ep, key)
		for _, start := range []func(int, *ucp.Buffer, int, int) (ucp.Request, error){remote.StartPut, remote.StartGet} {
			for _, bad := range [][2]int{{0, 101}, {100, 1}, {101, 0}, {-1, 1}, {1, -1}, {1 << 62, 1 << 62}} {
				require.ErrorContains(r, second(start(bad[0], b, 0, bad[1])), "outside the peer's 100 bytes")
			}
			require.ErrorContains(r, second(start(0, b, 150, 100)), "outside the buffer")
			require.ErrorContains(r, second(start(0, nil, 0, 1)), "nil")
		}
		readOnly := r.register(tp.ReadOnlyFile(r, 0, 100))
		require.ErrorContains(r, second(remote.StartGet(0, readOnly, 0, 1)), "read-only")
		require.ErrorContains(r, second(r.context.Expose(readOnly)), "read-only")
		require.ErrorContains(r, second(r.context.Expose(r.buffer(0))), "empty")
		require.ErrorContains(r, second(r.context.NewSharedBuffer(0)), "positive")
		require.NoError(r, ep.Flush(ctx))
		require.True(r, tp.Intact(1, peer.Exposed()))

		require.NoError(r, errors.Join(remote.Close(), remote.Close()))
		require.ErrorIs(r, second(remote.StartGet(0, b, 0, 1)), ucp.ErrClosed)
		require.ErrorContains(r, new(ucp.Remote).Close(), "zero value")
	})
}

func TestKeyToAClosedSharedBufferIsAnError(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.StaleKey)
	for _, transport := range []string{"sysv", "posix"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			if tp.RanApart(t) { // so that no other test's segment takes its place
				return
			}
			r := (&rig{T: t, transport: transport}).with(withRMA)
			peer, ep := r.receiver(ucp.EndpointConfig{})
			stale := peer.Expose(exposure("shared", mib))
			peer.Expose(exposure("mapped", mib))
			require.ErrorContains(r, second(ep.Remote(tp.Context(r), stale)), "get a new key")
		})
	}
}

// UCX wants a key destroyed before its endpoint. One to shared memory keeps that mapped until then.
func TestKeysGoWithTheirEndpoint(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	const size = 64 * mib // more than any segment of UCX's own
	isMapped := func() bool {
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		return slices.ContainsFunc(strings.Split(string(maps), "\n"), func(line string) bool {
			var from, to int
			_, err := fmt.Sscanf(line, "%x-%x", &from, &to)
			return err == nil && to-from >= size && strings.Contains(line, "SYSV")
		})
	}
	r := (&rig{T: t, transport: "sysv"}).with(withRMA)
	peer, ep := r.receiver(ucp.EndpointConfig{})
	remote := r.remote(ep, peer.Expose(exposure("shared", size)))
	require.True(t, isMapped())
	require.NoError(t, ep.Close())
	require.False(t, isMapped())
	require.ErrorIs(t, second(remote.StartPut(0, r.buffer(1), 0, 1)), ucp.ErrClosed)
	require.NoError(t, remote.Close())
}

func TestRMAMustBeOnAtBothEnds(t *testing.T) {
	everywhereWith(t, withRMA, func(r *rig) {
		plain := newRig(r.T, r.transport)
		require.ErrorContains(r, second(plain.worker.Connect(r.worker.Address(), ucp.EndpointConfig{})), "RMA is true at the peer")
		require.ErrorContains(r, second(r.worker.Connect(plain.worker.Address(), ucp.EndpointConfig{})), "RMA is false at the peer")
		require.ErrorContains(r, second(plain.context.Expose(r.buffer(1))), "Config.RMA")
		require.ErrorContains(r, second(plain.context.NewSharedBuffer(1)), "Config.RMA")
		key, err := r.context.Expose(r.buffer(1))
		require.NoError(r, err)
		_, ep := plain.receiver(ucp.EndpointConfig{})
		require.ErrorContains(r, second(ep.Remote(tp.Context(r), key)), "Config.RMA")
	})
}

func TestKilledPeerFailsPutsAndGets(t *testing.T) {
	everywhereWith(t, withRMA, func(r *rig) {
		for _, kind := range []tp.Memory{"mapped", "shared"} {
			peer, ep := r.receiver(ucp.EndpointConfig{})
			key := peer.Expose(exposure(kind, mib))
			remote, b := r.remote(ep, key), r.buffer(mib)
			peer.Freeze()
			require.NoError(r, second(remote.StartPut(0, b, 0, 100)))
			flush := tp.Blocked(r, ep.Flush)
			get, err := remote.StartGet(0, b, 0, mib)
			require.NoError(r, err)
			peer.Reap()
			if r.transport == "tcp" || !tp.UsesDevice(r.transport) && kind == "mapped" { // the peer had to help
				require.ErrorIs(r, tp.Await(r, flush), ucp.ErrPeerGone)
				require.ErrorIs(r, get.Wait(tp.Context(r)), ucp.ErrPeerGone)
			}
			r.failsUntilGone(ep, remote, b)
			require.ErrorIs(r, second(ep.Remote(tp.Context(r), key)), ucp.ErrPeerGone)
			tp.Eventually(r, tp.Patience, "UCX lets go of the buffer", func() bool { return b.Close() == nil })
		}
	})
}

func TestGetsOutliveTheirRemoteButNotTheirWorker(t *testing.T) {
	everywhereWith(t, withRMA, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{Linger: -1})
		key, b := peer.Expose(exposure("mapped", mib)), r.memory("registered", mib)
		first, second := r.remote(ep, key), r.remote(ep, key)
		peer.Freeze()
		get, err := first.StartGet(0, b, 0, mib)
		require.NoError(r, errors.Join(err, first.Close()))
		peer.Signal(syscall.SIGCONT)
		require.NoError(r, get.Wait(tp.Context(r)))
		require.True(r, tp.Intact(1, b.Bytes()))

		peer.Freeze()
		get, err = second.StartGet(0, b, 0, mib)
		require.NoError(r, err)
		err = r.worker.Close()
		if !tp.UsesDevice(r.transport) {
			require.ErrorIs(r, err, context.DeadlineExceeded)
			require.Error(r, get.Wait(tp.Context(r)))
		}
		require.NoError(r, errors.Join(second.Close(), b.Close()))
	})
}

func TestSharedBufferOutlivesItsContext(t *testing.T) {
	everywhereWith(t, withRMA, func(first *rig) {
		if tp.RanApart(first.T) {
			return
		}
		before := len(tp.Descriptors(first, os.Getpid()))
		r := first.with(withRMA)
		shared, mapped := r.memory("shared", mib), r.buffer(mib)
		for _, b := range []*ucp.Buffer{shared, mapped} {
			key, err := r.context.Expose(b)
			require.NoError(r, err)
			again, err := r.context.Expose(b)
			require.NoError(r, err)
			require.Equal(r, key, again)
			require.NoError(r, second(first.context.Expose(b)))
		}
		require.NoError(r, r.context.Close())
		require.ErrorIs(r, second(r.context.Expose(mapped)), ucp.ErrClosed)
		require.True(r, tp.Intact(1, tp.Fill(1, shared.Bytes())))
		require.NoError(r, shared.Close())
		require.Len(r, tp.Descriptors(r, os.Getpid()), before)
	})
}

func TestPutAndGetAllocateNothing(t *testing.T) {
	everywhereWith(t, withRMA, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		peer, ep := r.receiver(ucp.EndpointConfig{})
		remote, b, ctx := r.remote(ep, peer.Expose(exposure("mapped", 64*kib))), r.buffer(128*kib), tp.Context(r)
		require.Zero(r, tp.AllocsPerRun(50, func() {
			_, putErr := remote.StartPut(0, b, 0, 64*kib)
			_, getErr := remote.StartGet(0, b, 64*kib, 64*kib)
			require.NoError(r, errors.Join(putErr, getErr, ep.Flush(ctx)))
		}))
	})
}
