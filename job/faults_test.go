package job_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/job"
)

var faultRoles = tp.Roles{
	"abort":          asRank(lastRank(func(j *job.Job) error { return j.Abort(42) })),
	"killed":         asRank(lastRank(func(*job.Job) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) })),
	"abort-exit":     asRank(lastRank(func(j *job.Job) error { return errors.Join(j.Abort(42), exit(0)) })),
	"no-close":       asRank(lastRank(func(*job.Job) error { return exit(0) })),
	"late":           asRank(waitForLateRank),
	"leaves":         asRank(waitForClosedRank),
	"abort-in-fence": asRank(giveUpOnOthers(abortWaitingFence)),
	"close-in-fence": asRank(giveUpOnOthers(closeOpenFence)),
	"orphan":         asRank(loseLauncher),
	"stalled":        asRank(stallLauncher),
	"stalled-join":   joinStalledLauncher,
	"parent":         asRank(startChild),
}

// moment is the life of a context whose call cannot end in any time.
const moment = 100 * time.Millisecond

// expires fails unless call ends with its context.
func expires(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), moment)
	defer cancel()
	return is(call(ctx), context.DeadlineExceeded)
}

// openFence leaves a fence open. On a busy machine, a context may end before Fence has begun.
func openFence(ctx context.Context, j *job.Job) error {
	for ctx.Err() == nil {
		if err := expires(j.Fence); err != nil {
			return err
		}
		if says(errorOf(j.Get(ctx, j.Rank(), "key")), "call Fence again") == nil {
			return nil
		}
	}
	return ctx.Err()
}

// lastRank has the last rank fail once the others wait for it. None ends by
// itself, so it is the launcher that ends the job.
func lastRank(fail func(*job.Job) error) rankFunc {
	return func(ctx context.Context, j *job.Job) error {
		var err error
		if last := j.Size() - 1; j.Rank() == last {
			for rank := range last {
				must(awaitNote(ctx, os.Getenv(notesVar), fmt.Sprint(rank)))
			}
			err = fail(j)
		} else {
			err = errors.Join(openFence(ctx, j), note(fmt.Sprint(j.Rank()), "waits"), j.Fence(ctx))
			fmt.Println("the fence has ended:", err)
		}
		<-ctx.Done()
		return errors.Join(errors.New("outlived the job"), err)
	}
}

func exit(status int) error {
	syscall.Exit(status)
	return nil
}

func TestOneRanksFailureEndsTheJob(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		for _, role := range []string{"killed", "no-close", "abort", "abort-exit"} {
			start := time.Now()
			r := launch(t, role, l(t, 4))
			require.Less(t, time.Since(start), tp.Promised(10*time.Second))
			require.NotContains(t, r.output, "outlived")
			require.NotContains(t, r.output, "the fence has ended: <nil>")
			underHydra := strings.HasSuffix(t.Name(), "hydra")
			switch {
			case strings.HasPrefix(role, "abort"):
				require.Equal(t, 42, r.status, r.output)
			case role == "killed" || !underHydra: // Hydra may pass on the 0 of a rank that did not Close
				require.NotZero(t, r.status, r.output)
			}
		}
	})
}

// waitForLateRank has rank 1 come to the fence only when rank 0 has given up twice.
func waitForLateRank(ctx context.Context, j *job.Job) error {
	err := j.Put(ctx, "key", []byte{byte(j.Rank())})
	if j.Rank() == 0 {
		err = errors.Join(err, openFence(ctx, j), says(j.Put(ctx, "other", nil), "call Fence again"), expires(j.Fence), note("gave up", "twice"))
	} else {
		err = errors.Join(err, errorOf(awaitNote(ctx, os.Getenv(notesVar), "gave up")))
	}
	if err := errors.Join(err, j.Fence(ctx)); err != nil {
		return err
	}
	other := 1 - j.Rank()
	if got := must(j.Get(ctx, other, "key")); len(got) != 1 || int(got[0]) != other {
		return fmt.Errorf("wrong value %v", got)
	}
	return j.Fence(ctx)
}

func TestAFenceOutlivesItsContext(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) { launch(t, "late", l(t, 2)).succeeded(2) })
}

// waitForClosedRank has rank 1 end normally while rank 0 is in a fence.
func waitForClosedRank(ctx context.Context, j *job.Job) error {
	if j.Rank() == 1 {
		return errors.Join(errorOf(awaitNote(ctx, os.Getenv(notesVar), "fence")), j.Close(), note("closed", "yes"))
	}
	if err := errors.Join(openFence(ctx, j), note("fence", "open"), errorOf(awaitNote(ctx, os.Getenv(notesVar), "closed"))); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, 5*moment)
	defer cancel()
	return errors.Join(note("result", fmt.Sprint(j.Fence(brief))), j.Abort(1))
}

func TestAFenceDoesNotPassWithoutARankThatHasClosed(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		require.Regexp(t, "deadline exceeded|rank 1 has ended without calling Fence", launch(t, "leaves", l(t, 2)).result())
	})
}

// giveUpOnOthers runs f on rank 0, in a fence that the others never come to.
func giveUpOnOthers(f rankFunc) rankFunc {
	return func(ctx context.Context, j *job.Job) error {
		if j.Rank() != 0 {
			<-ctx.Done()
			return ctx.Err()
		}
		if err := openFence(ctx, j); err != nil {
			return err
		}
		return f(ctx, j)
	}
}

func abortWaitingFence(ctx context.Context, j *job.Job) error {
	time.AfterFunc(moment, func() { _ = j.Abort(42) }) // its effect is the test
	if err := is(j.Fence(ctx), net.ErrClosed); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

func closeOpenFence(_ context.Context, j *job.Job) error {
	err := j.Close()
	time.Sleep(moment) // in which Hydra would kill a rank that had hung up
	return errors.Join(note("result", fmt.Sprint(err)), errors.New("gave up"))
}

func TestARankThatNeverArrivesHoldsNobody(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		r := launch(t, "abort-in-fence", l(t, 2))
		require.Equal(t, 42, r.status, r.output)
		if !tp.Full() {
			return // the rest waits for Close's 5 s
		}
		start := time.Now()
		r = launch(t, "close-in-fence", l(t, 2))
		require.Contains(t, r.result(), "a Fence is still open")
		require.Less(t, time.Since(start), tp.Promised(10*time.Second))
	})
}

// loseLauncher has rank 0 kill the launcher's process that it is a child of.
func loseLauncher(ctx context.Context, j *job.Job) error {
	if j.Rank() != 0 {
		return errorOf(awaitNote(ctx, os.Getenv(notesVar), "result"))
	}
	err := errors.Join(
		openFence(ctx, j),
		syscall.Kill(os.Getppid(), syscall.SIGKILL),
		is(j.Fence(ctx), job.ErrLauncherGone),
		is(j.Put(ctx, "key", nil), job.ErrLauncherGone),
		is(j.Close(), job.ErrLauncherGone))
	return note("result", fmt.Sprint(err))
}

func TestALostLauncherFailsEveryCall(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		require.Equal(t, "<nil>", launch(t, "orphan", l(t, 2)).result())
	})
}

// whileStopped runs f while no thread of the parent process does.
func whileStopped(f func() error) error {
	parent := os.Getppid()
	if err := syscall.Kill(parent, syscall.SIGSTOP); err != nil {
		return err
	}
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", parent))) {
		for deadline := time.Now().Add(tp.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/stat", parent, thread.Name()))
			if err != nil || strings.Contains(string(stat), ") T ") {
				break
			}
		}
	}
	return errors.Join(f(), syscall.Kill(parent, syscall.SIGCONT))
}

// stallLauncher has rank 0 abandon a Get, which must not disturb the next one.
func stallLauncher(ctx context.Context, j *job.Job) error {
	err := errors.Join(j.Put(ctx, "key", []byte("value")), j.Fence(ctx))
	if err == nil && j.Rank() == 0 {
		get := func(ctx context.Context) error { return errorOf(j.Get(ctx, 1, "missing")) }
		err = whileStopped(func() error { return errors.Join(expires(get), expires(j.Fence)) })
		if got := must(j.Get(ctx, 1, "key")); string(got) != "value" {
			return fmt.Errorf("wrong value %q", got)
		}
	}
	return errors.Join(err, j.Fence(ctx))
}

func joinStalledLauncher() error {
	join := func(ctx context.Context) error { return errorOf(job.Join(ctx)) }
	err := whileStopped(func() error { return note("result", fmt.Sprint(expires(join))) })
	// An exit in the midst of the abandoned call can hang Debian 12's mpirun.
	stacks := make([]byte, 1<<20)
	for deadline := time.Now().Add(tp.Patience / 2); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if n := runtime.Stack(stacks, true); !strings.Contains(string(stacks[:n]), "ucxrx/job.") {
			return err
		}
	}
	return errors.New("a goroutine outlived Join")
}

func TestContextsEndWhileTheLauncherIsStopped(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) {
		launch(t, "stalled", l(t, 2)).succeeded(2)
		r := launch(t, "stalled-join", l(t, 1))
		require.Equal(t, "<nil>", r.result())
		require.NotContains(t, r.output, "outlived")
	})
}

// startChild runs this program again, whose Join must fail.
func startChild(ctx context.Context, j *job.Job) error {
	const childVar = "UCXRX_TEST_CHILD"
	if os.Getenv(childVar) != "" {
		return errors.New("the child has joined")
	}
	child := exec.CommandContext(ctx, must(os.Executable()))
	child.Env = append(os.Environ(), childVar+"=1")
	out, err := child.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "a rank's children") {
		return fmt.Errorf("the child was not refused: %s", out)
	}
	return j.Fence(ctx)
}

func TestARanksChildCannotJoin(t *testing.T) {
	underEachLauncher(t, func(t *testing.T, l launcher) { launch(t, "parent", l(t, 2)).succeeded(2) })
}
