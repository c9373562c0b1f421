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
}

func mpirun(t *testing.T, n int) []string { return append(tp.Mpirun(t), "-n", strconv.Itoa(n)) }

func TestTheInnerOfTwoLaunchersCounts(t *testing.T) {
	t.Parallel()
	launch(t, "values", hydra(t, 1), mpirun(t, 3)).succeeded(3)
	launch(t, "values", mpirun(t, 1), hydra(t, 3)).succeeded(3)
}

// With this store, values come by message and not through shared memory.
func TestValuesInLibpmixsOtherStore(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"values", "rounds"} {
		launch(t, role, []string{"env", "PMIX_MCA_gds=hash"}, mpirun(t, 3)).succeeded(3)
	}
}

// remoteShell stands where ssh would, and starts mpirun's daemon under another host name.
const remoteShell = `#!/bin/sh
export TMPDIR="$TMPDIR/$1"
mkdir "$TMPDIR"
exec unshare --uts sh -c 'hostname "$0" && eval "$@"' "$@"
`

func TestValuesCrossBetweenMpirunsDaemons(t *testing.T) {
	if os.Getenv("UCXRX_TEST_MPIRUN") != "" {
		t.Skip("Open MPI 5's daemons do not start behind remoteShell; the run under Debian's mpirun covers this")
	}
	t.Parallel()
	shell := filepath.Join(t.TempDir(), "shell")
	tp.Shell(t, `printf %s "$SCRIPT" >"$FILE" && chmod +x "$FILE"`, "env", "SCRIPT="+remoteShell, "FILE="+shell) // a fork of ours would keep it busy
	for _, role := range []string{"values", "rounds"} {
		launch(t, role, []string{"env", "OMPI_MCA_plm_rsh_agent=" + shell}, mpirun(t, 4), []string{"--host", "one:2,two:2"}).succeeded(4)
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
