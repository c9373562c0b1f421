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

func TestValuesCrossBetweenMpirunsDaemons(t *testing.T) {
	if os.Getenv("UCXRX_TEST_MPIRUN") != "" {
		t.Skip("Open MPI 5's daemons do not start behind remoteShell; the run under Debian's mpirun covers this")
	}
	t.Parallel()
	shell := filepath.Join(t.TempDir(), "shell")
	tp.Shell(t, `printf %s "$SCRIPT" >"$FILE" && chmod +x "$FILE"`, "env", "SCRIPT="+remoteShell, "FILE="+shell) // a fork of ours would keep it busy
	daemons := slices.Concat([]string{"env", "OMPI_MCA_plm_rsh_agent=" + shell}, mpirun(t, 4), []string{"--host", "one:2,two:2"})
	launch(t, "values", daemons).succeeded(4)
	launch(t, "rounds", daemons).succeeded(4)
	launch(t, "rounds", otherStore, daemons).succeeded(4)
	launch(t, "dies-awaited", endAtOnce, daemons, outliveKilledRank).missed(2, 4)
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
