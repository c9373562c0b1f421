package job_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/job"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

var trafficRoles = tp.Roles{
	"values":     asRank(exchangeValues),
	"rounds":     asRank(putInTurn),
	"misuse":     asRank(misuse),
	"all-to-all": asRank(allToAll),
	"example": func() error {
		Example()
		return nil
	},
}

func exchangeValues(ctx context.Context, j *job.Job) error {
	sizes := map[string]int{"": 0, "a b": 1, "x=y": 600, "k\ncmd=abort exitcode=9\n": 700, "\x00\xff": 5000, strings.Repeat("k", 4096): 1 << 20}
	content := func(rank, size int) []byte { return tp.Fill(ucp.Tag(rank), make([]byte, size)) }
	for key, size := range sizes {
		if err := j.Put(ctx, key, content(j.Rank(), size)); err != nil {
			return err
		}
	}
	if err := j.Fence(ctx); err != nil {
		return err
	}
	for rank := range j.Size() {
		for key, size := range sizes {
			if got, err := j.Get(ctx, rank, key); err != nil || !bytes.Equal(got, content(rank, size)) {
				return errors.Join(fmt.Errorf("wrong value for %.20q", key), err)
			}
		}
		if _, err := j.Get(ctx, rank, "missing"); !errors.Is(err, job.ErrNotFound) {
			return errors.Join(errors.New("a missing key is not ErrNotFound"), err)
		}
	}
	return j.Fence(ctx)
}

func TestValuesOfAnyBytes(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) { launch(t, "values", l(t, 3)).succeeded(3) })
}

// putInTurn has one rank put a value before each fence, and all read it and an
// older one. The last rank never puts one. In the full run, a rank's values fill
// more than one of libpmix's segments of 4 MiB.
func putInTurn(ctx context.Context, j *job.Job) error {
	const rounds = 12
	content := func(round int) []byte { return tp.Fill(ucp.Tag(round), make([]byte, tp.Scaled(1<<10, 1<<20))) }
	owner := func(round int) int { return round % (j.Size() - 1) }
	for round := range rounds {
		key := fmt.Sprint(round)
		err := errors.Join(
			is(errorOf(j.Get(ctx, owner(round), key)), job.ErrNotFound),
			is(errorOf(j.Get(ctx, j.Size()-1, key)), job.ErrNotFound),
			j.Fence(ctx))
		if err == nil && j.Rank() == owner(round) {
			err = j.Put(ctx, key, content(round))
		}
		if err := errors.Join(err, j.Fence(ctx)); err != nil {
			return err
		}
		for _, old := range []int{round, round / 2} {
			if got, err := j.Get(ctx, owner(old), fmt.Sprint(old)); err != nil || !bytes.Equal(got, content(old)) {
				return errors.Join(fmt.Errorf("wrong value of round %d in round %d", old, round), err)
			}
		}
	}
	return j.Fence(ctx)
}

func TestEachFenceShowsTheNewValues(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) { launch(t, "rounds", l(t, 3)).succeeded(3) })
}

func misuse(ctx context.Context, j *job.Job) error {
	ended, cancel := context.WithCancel(ctx)
	cancel()
	return errors.Join(
		says(errorOf(job.Join(ctx)), "once"),
		is(j.Put(ended, "key", nil), context.Canceled),
		is(j.Fence(ended), context.Canceled),
		j.Put(ctx, "key", nil),
		says(j.Put(ctx, "key", nil), "already"),
		says(j.Put(ctx, "large", make([]byte, 1<<20+1)), "over the limit"),
		says(errorOf(j.Get(ctx, j.Size(), "key")), "no rank"),
		says(j.Abort(256), "1 to 255"),
		j.Fence(ctx),
		j.Close(),
		is(j.Fence(ctx), net.ErrClosed),
		is(j.Abort(1), net.ErrClosed),
		says(errorOf(job.Join(ctx)), "once"))
}

func TestMisuseIsRefusedAndHarmless(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) { launch(t, "misuse", l(t, 2)).succeeded(2) })
}

func allToAll(ctx context.Context, j *job.Job) (err error) {
	sizes := []int{0, 8, 5000, 70_000, 1 << 20}
	ucx, err := ucp.NewContext(ucp.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ucx.Close()) }()
	worker := must(ucx.NewWorker(ucp.WorkerConfig{}))
	pool := must(rxpool.New(worker, rxpool.Config{}))
	peers := must(job.Connect(ctx, j, worker, ucp.EndpointConfig{}))
	tag := func(from, to, i int) ucp.Tag { return ucp.Tag(from<<16 | to<<8 | i) }

	sent := make(chan error, 1)
	go func() {
		var err error
		for step := range j.Size() {
			to := (j.Rank() + step) % j.Size()
			for i, size := range sizes {
				t := tag(j.Rank(), to, i)
				err = errors.Join(err, must(peers.To(ctx, to)).Send(ctx, t, tp.Fill(t, make([]byte, size))))
			}
		}
		sent <- err
	}()
	missing := make(map[ucp.Info]bool)
	for from := range j.Size() {
		for i, size := range sizes {
			missing[ucp.Info{Tag: tag(from, j.Rank(), i), Size: size}] = true
		}
	}
	for len(missing) > 0 {
		m := must(pool.Recv(ctx))
		got := ucp.Info{Tag: m.Tag(), Size: len(m.Bytes())}
		if !missing[got] || !tp.Intact(m.Tag(), m.Bytes()) {
			return fmt.Errorf("wrong message %+v", got)
		}
		delete(missing, got)
		m.Release()
	}
	return errors.Join(<-sent, j.Fence(ctx))
}

func TestAllToAll(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		for _, transport := range []string{"sm", "tcp"} {
			for _, ranks := range []int{1, 4, 16} {
				t.Run(fmt.Sprint(transport, "/", ranks), func(t *testing.T) {
					t.Parallel()
					launch(t, "all-to-all", []string{"env", "UCX_TLS=" + transport}, l(t, ranks)).succeeded(ranks)
				})
			}
		}
	})
}

// The example sends more than a pool holds, so it would hang if it sent first.
func TestExamplePassesLargeMessagesRoundARing(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		r := launch(t, "example", l(t, 3))
		require.Zero(t, r.status, r.output)
		for rank := range 3 {
			require.Contains(t, r.output, fmt.Sprintf("rank %d of 3 got %d bytes", rank, 100<<20))
		}
	})
}
