package job_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/job"
)

func TestMain(m *testing.M) {
	roles := maps.Clone(trafficRoles)
	maps.Copy(roles, faultRoles)
	tp.Init(roles)
	goleak.VerifyTestMain(m)
}

// launcher is the command that starts n ranks of the program that follows it.
type launcher func(t *testing.T, n int) []string

func hydra(_ *testing.T, n int) []string {
	return slices.Concat(tp.Hydra, []string{"-n", strconv.Itoa(n)})
}

// launchers gains mpirun with the tag ucxrx_pmix.
var launchers = map[string]launcher{"hydra": hydra}

func underEachLauncher(t *testing.T, test func(*testing.T, launcher)) {
	t.Parallel()
	for name, l := range launchers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
}

// run is a job that has ended.
type run struct {
	*testing.T
	output, notes string
	status        int
}

// launch runs a role behind a real launcher, in a network namespace of its own.
func launch(t *testing.T, role string, wrappers ...[]string) run {
	notes := t.TempDir()
	cmd := tp.Command(t, role, slices.Concat(tp.OwnNetwork, slices.Concat(wrappers...))...)
	cmd.Env = append(cmd.Env, notesVar+"="+notes, "UCX_TLS=sm")
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	require.NoError(t, cmd.Start())
	limit := time.AfterFunc(tp.Patience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	require.True(t, limit.Stop(), "%s did not end: %s", role, &out)
	if err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError), "%s", &out)
	}
	return run{t, out.String(), notes, cmd.ProcessState.ExitCode()}
}

func (r run) succeeded(ranks int) {
	r.Helper()
	require.Zero(r, r.status, r.output)
	for rank := range ranks {
		require.Contains(r, r.output, fmt.Sprintf("rank %d of %d done", rank, ranks))
	}
}

// result is the note of that name, which a rank may leave after its launcher's end.
func (r run) result() string {
	r.Helper()
	text, err := awaitNote(tp.Context(r), r.notes, "result")
	require.NoError(r, err, r.output)
	return text
}

// notesVar names a directory where ranks leave word without their launcher's help.
const notesVar = "UCXRX_TEST_NOTES"

func note(name, text string) error {
	return os.Symlink(text, filepath.Join(os.Getenv(notesVar), name)) // appears whole
}

func awaitNote(ctx context.Context, directory, name string) (string, error) {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if text, err := os.Readlink(filepath.Join(directory, name)); err == nil {
			return text, nil
		}
	}
	return "", fmt.Errorf("no note %q: %w", name, ctx.Err())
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

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

// is and says are a rank's assertions, which return their failure.
func is(err, want error) error {
	if errors.Is(err, want) {
		return nil
	}
	return errors.Join(fmt.Errorf("expected %q in place of what follows", want.Error()), err)
}

func says(err error, want string) error {
	if err != nil && strings.Contains(err.Error(), want) {
		return nil
	}
	return errors.Join(fmt.Errorf("expected %q in place of what follows", want), err)
}
