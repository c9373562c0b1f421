package job_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/job"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestMain(m *testing.M) {
	tp.Init(tp.Roles{
		"values":     asRank(exchangeValues),
		"all-to-all": asRank(allToAll),
		"abort":      asRank(lastRank(func(j *job.Job) error { return j.Abort(42) })),
		"killed":     asRank(lastRank(func(*job.Job) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) })),
	})
	goleak.VerifyTestMain(m)
}

type rankFunc func(context.Context, *job.Job) error

func asRank(f rankFunc) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*tp.Patience)
		defer cancel()
		j, err := job.Join(ctx)
		if err != nil {
			return err
		}
		if err := f(ctx, j); err != nil {
			return fmt.Errorf("rank %d: %w", j.Rank(), err)
		}
		fmt.Printf("rank %d of %d done\n", j.Rank(), j.Size())
		return j.Close()
	}
}

// launch runs a role under the real Hydra, in a network namespace of its own.
func launch(t *testing.T, role string, ranks int, transport string) (string, error) {
	out, err := tp.Command(t, role, slices.Concat(tp.OwnNetwork, []string{"env", "UCX_TLS=" + transport}, tp.Hydra, []string{"-n", strconv.Itoa(ranks)})...).CombinedOutput()
	return string(out), err
}

func allSucceed(t *testing.T, role string, ranks int, transport string) {
	out, err := launch(t, role, ranks, transport)
	require.NoError(t, err, out)
	for rank := range ranks {
		require.Contains(t, out, fmt.Sprintf("rank %d of %d done", rank, ranks))
	}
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

func TestValuesOfAnyBytesUnderHydra(t *testing.T) {
	t.Parallel()
	allSucceed(t, "values", 3, "sm")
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

func TestAllToAllUnderHydra(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"sm", "tcp"} {
		for _, ranks := range []int{1, 4, 16} {
			t.Run(fmt.Sprint(transport, "/", ranks), func(t *testing.T) {
				t.Parallel()
				allSucceed(t, "all-to-all", ranks, transport)
			})
		}
	}
}

// lastRank has the last rank fail while the others wait for it.
func lastRank(fail func(*job.Job) error) rankFunc {
	return func(ctx context.Context, j *job.Job) error {
		if err := j.Fence(ctx); err != nil || j.Rank() < j.Size()-1 {
			return errors.Join(err, j.Fence(ctx))
		}
		err := fail(j)
		<-ctx.Done()
		return err
	}
}

func TestOneRanksFailureEndsTheJob(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"killed", "abort"} {
		start := time.Now()
		out, err := launch(t, role, 4, "sm")
		var exit *exec.ExitError
		require.ErrorAs(t, err, &exit, out)
		require.Less(t, time.Since(start), tp.Promised(10*time.Second))
		require.NotContains(t, out, "done")
		if role == "abort" {
			require.Equal(t, 42, exit.ExitCode(), out)
		}
	}
}
