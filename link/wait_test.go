package link_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/link/internal/carrier/socket"
)

func TestSpinKeepsAReceiverFromSleeping(t *testing.T) {
	t.Parallel()
	for spin, want := range map[time.Duration]error{-1: context.DeadlineExceeded, time.Hour: nil} {
		t.Run(spin.String(), func(t *testing.T) {
			everywhere(t, link.Config{Spin: spin}, func(r *rig) {
				want := want
				if r.transport == "conn" { // which cannot be polled
					want = context.DeadlineExceeded
				}
				c, _ := r.client("client")
				r.succeeds(c.run(Job{N: 1, Sizes: []int{8}}))
				r.steps(1)
				ctx := tp.Impatient(r)
				received := later(func() error {
					m, err := r.node.Recv(ctx)
					m.Release()
					return err
				})
				if want == nil {
					time.Sleep(20 * time.Millisecond) // far longer than the default
					r.succeeds(c.run(Job{N: 1, Sizes: []int{8}}))
				}
				require.ErrorIs(r, tp.Await(r, received), want)
			})
		})
	}
}

// With the takeover timer off, a wake-up that is lost between a node's workers is a hang.
func TestNoWakeUpIsLostAmongPeers(t *testing.T) {
	t.Parallel()
	testlink.Each(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		turnTakeoverOff()
		r := newRig(t, transport, link.Config{Spin: -1})
		for range 2 {
			go func() {
				for m, err := r.node.Recv(r.Context()); err == nil; m, err = r.node.Recv(r.Context()) {
					_ = m.Reply(r.Context(), m.Bytes()) // the caller sees a failure
					m.Release()
				}
			}()
		}
		job := Job{N: tp.Rounds(4000), Sizes: []int{8, 5000}, Calls: true}
		var results []<-chan error
		for i := range 3 {
			c, p := r.client(fmt.Sprint(i))
			c.start("Echo")
			results = append(results, c.run(job), later(func() error { return second(job.run(tp.Context(r), p, nil)) }))
		}
		for _, result := range results {
			r.succeeds(result)
		}
	})
}

func TestRecvTakesFromPeersInTurn(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		for _, name := range []string{"first", "second"} {
			c, p := r.client(name)
			r.succeeds(c.run(Job{N: 100, Sizes: []int{8}}))
			require.NoError(r, p.Close()) // after which all of them are queued
		}
		for i := range 200 {
			p, err := r.step(tp.Context(r))
			require.NoError(r, err)
			require.Equal(r, []string{"first", "second"}[i%2], p.Name())
		}
	})
}

// Their calls are more than a window, so most of them queue for credit.
func TestThousandsOfCallersEachGetTheirOwnReply(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		ctx := tp.Context(r)
		var results []<-chan error
		for i := range 2000 {
			results = append(results, later(func() error {
				data := fmt.Appendf(nil, "%300d", i)
				reply, err := p.Call(ctx, 0, data)
				defer reply.Release()
				if err == nil && string(reply.Bytes()) != string(data) {
					err = fmt.Errorf("caller %d got %q", i, reply.Bytes())
				}
				return err
			}))
		}
		c.start("Echo")
		for _, result := range results {
			r.succeeds(result)
		}
	})
}

// takeovers are the timers of this build that hand a connection to its loop.
var takeovers = []*time.Duration{&socket.Takeover}

// turnTakeoverOff is for a test that RanApart.
func turnTakeoverOff() {
	for _, takeover := range takeovers {
		*takeover = time.Hour
	}
}
