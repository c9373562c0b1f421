//go:build ucxrx_pmix

package job_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/job"
)

func init() {
	launchers["mpirun"] = mpirun
	faultRoles["undisturbed"] = joinUndisturbed
	faultRoles["dies-first"] = asRank(missDeadRank(0, 2, false))
	faultRoles["dies-later"] = asRank(missDeadRank(2, 2, false))
	faultRoles["dies-awaited"] = asRank(missDeadRank(2, 2, true))
	faultRoles["outlives"] = asRank(getFromExitedRanks)
	faultRoles["rank-0-dies"] = asRank(missDeadRank(2, 0, false))
}

func mpirun(t *testing.T, n int) []string { return append(tp.Mpirun(t), "-n", strconv.Itoa(n)) }

func TestTheInnerOfTwoLaunchersCounts(t *testing.T) {
	t.Parallel()
	launch(t, "values", hydra(t, 1), mpirun(t, 3)).succeeded(3)
	launch(t, "values", mpirun(t, 1), hydra(t, 3)).succeeded(3)
}

// With this store, values come by message and not through shared memory.
var otherStore = []string{"env", "PMIX_MCA_gds=hash"}

func TestValuesInLibpmixsOtherStore(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"values", "rounds"} {
		launch(t, role, otherStore, mpirun(t, 3)).succeeded(3)
	}
}

// remoteShell stands where ssh would, and starts mpirun's daemon under another host name.
const remoteShell = `#!/bin/sh
export TMPDIR="$TMPDIR/$1"
mkdir -p "$TMPDIR"
exec unshare --uts sh -c 'hostname "$0" && eval "$@"' "$@"
`

// withAddress adds an interface to the test's own network, because Open MPI 5's
// daemons do not reach mpirun over loopback.
var withAddress = []string{"sh", "-ec", `ip link add near type veth peer name far
ip address add 10.9.9.1/24 dev near
ip link set near up
ip link set far up
exec "$@"`, "sh"}

// twoDaemons starts ranks 0 and 1 under one of mpirun's daemons, and 2 and 3 under another.
func twoDaemons(t *testing.T) []string {
	shell := filepath.Join(t.TempDir(), "shell")
	tp.Shell(t, `printf %s "$SCRIPT" >"$FILE" && chmod +x "$FILE"`, "env", "SCRIPT="+remoteShell, "FILE="+shell) // a fork of ours would keep it busy
	agent := []string{"env", "OMPI_MCA_plm_rsh_agent=" + shell, "PRTE_MCA_plm_ssh_agent=" + shell}
	return slices.Concat(withAddress, agent, mpirun(t, 4), []string{"--host", "one:2,two:2"})
}

func TestValuesCrossBetweenMpirunsDaemons(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"values", "rounds", "outlives"} {
		launch(t, role, twoDaemons(t)).succeeded(4)
	}
	launch(t, "rounds", otherStore, twoDaemons(t)).succeeded(4)
}

// getFromExitedRanks has the second daemon's ranks read the values of the first's
// once those have exited, when Open MPI 5's daemon forgets the job.
func getFromExitedRanks(ctx context.Context, j *job.Job) error {
	self := strconv.Itoa(os.Getpid())
	if err := errors.Join(note(fmt.Sprint("pid", j.Rank()), self), j.Put(ctx, "pid", []byte(self)), j.Fence(ctx)); err != nil || j.Rank() < 2 {
		return err
	}
	var pids [2]string
	for rank := range pids {
		pids[rank] = must(awaitNote(ctx, os.Getenv(notesVar), fmt.Sprint("pid", rank)))
		for ctx.Err() == nil && syscall.Kill(must(strconv.Atoi(pids[rank])), 0) == nil {
			time.Sleep(2 * time.Millisecond)
		}
	}
	for rank, want := range pids {
		if got, err := j.Get(ctx, rank, "pid"); err != nil || string(got) != want {
			return errors.Join(fmt.Errorf("wrong value of rank %d", rank), err)
		}
	}
	return nil
}

// outliveKilledRank is a script around each rank. It prolongs the moment in which
// mpirun has lost a killed rank's connection, but has not begun to end the job.
var outliveKilledRank = []string{"sh", "-c", `"$@"; [ $? = 137 ] || exit 1; ln -s yes "$` + notesVar + `/dead"; exec sleep 60`, "sh"}

// endAtOnce spares the second that mpirun waits between its signals.
var endAtOnce = []string{"env", "OMPI_MCA_odls_base_sigkill_timeout=0"}

// missDeadRank kills a rank after some fences, before the others call the next or
// while they wait in it. Each of them notes its result.
func missDeadRank(fences, dead int, awaited bool) rankFunc {
	return func(ctx context.Context, j *job.Job) error {
		notes := os.Getenv(notesVar)
		awaitSurvivors := func(name string) {
			for rank := range j.Size() {
				if rank != dead {
					must(awaitNote(ctx, notes, fmt.Sprint(name, rank)))
				}
			}
		}
		for range fences {
			if err := j.Fence(ctx); err != nil {
				return err
			}
		}
		if j.Rank() == dead {
			awaitSurvivors("ready")
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		var err error
		if awaited {
			err = openFence(ctx, j)
		}
		if err := errors.Join(err, note(fmt.Sprint("ready", j.Rank()), "yes"), errorOf(awaitNote(ctx, notes, "dead"))); err != nil {
			return err
		}
		err = note(fmt.Sprint("result", j.Rank()), fmt.Sprint(j.Fence(ctx)))
		awaitSurvivors("result")
		return errors.Join(err, errors.New("gave up"))
	}
}

// missed requires that every other rank's Fence has named the dead one.
func (r run) missed(dead, ranks int) {
	r.Helper()
	for rank := range ranks {
		if rank != dead {
			result, err := os.Readlink(filepath.Join(r.notes, fmt.Sprint("result", rank)))
			require.NoError(r, err, r.output)
			require.Contains(r, result, fmt.Sprintf("rank %d has ended without calling Fence", dead), "at rank %d", rank)
		}
	}
}

func TestAFenceNamesADeadRank(t *testing.T) {
	t.Parallel()
	for role, dead := range map[string]int{"dies-first": 2, "dies-later": 2, "dies-awaited": 2, "rank-0-dies": 0} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			launch(t, role, endAtOnce, mpirun(t, 3), outliveKilledRank).missed(dead, 3)
			launch(t, role, endAtOnce, twoDaemons(t), outliveKilledRank).missed(dead, 4)
		})
	}
}

func TestVariablesOfALauncherThatHasEnded(t *testing.T) {
	t.Parallel()
	r := launch(t, "values", []string{"env", "PMIX_NAMESPACE=old", "PMIX_RANK=1", "PMIX_SERVER_URI4=old.0;tcp4://127.0.0.1:9", "TMPDIR=" + t.TempDir()})
	require.Equal(t, 1, r.status, r.output)
	require.Contains(t, r.output, job.ErrLauncherGone.Error())
	require.Contains(t, r.output, "a launcher that is running")
}

// handlers has the first word of each signal's action.
func handlers() (all [65]uintptr) {
	for signal := range all {
		var action [8]uintptr
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0) // 0 is no signal
		all[signal] = action[0]
	}
	return all
}

func childsDescriptors() string { return string(must(exec.Command("ls", "/proc/self/fd").Output())) }

// blocksOnlySIGPIPE tells libpmix's thread from Go's, which block all signals or none.
func blocksOnlySIGPIPE(statusFile string) bool {
	status, _ := os.ReadFile(statusFile) // the thread may have ended
	return regexp.MustCompile(`SigBlk:\s+0+1000\n`).Match(status)
}

func joinUndisturbed() error {
	signals, descriptors := handlers(), childsDescriptors()
	return asRank(func(ctx context.Context, j *job.Job) error {
		if err := j.Fence(ctx); err != nil {
			return err
		}
		switch now := childsDescriptors(); {
		case now != descriptors:
			return fmt.Errorf("a child inherits %q in place of %q", now, descriptors)
		case signals[syscall.SIGSEGV] == 0 || handlers() != signals:
			return errors.New("a signal's handler has changed")
		case !slices.ContainsFunc(must(filepath.Glob("/proc/self/task/*/status")), blocksOnlySIGPIPE):
			return errors.New("libpmix's thread can die of SIGPIPE")
		}
		return nil
	})()
}

func TestLibpmixLeavesSignalsAndChildrenAlone(t *testing.T) {
	t.Parallel()
	launch(t, "undisturbed", mpirun(t, 2)).succeeded(2)
}
