package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// behind puts a command, such as a launcher, in front of rxbench.
func (p *process) behind(wrapper ...string) *process {
	p.t.Helper()
	path, err := exec.LookPath(wrapper[0])
	require.NoError(p.t, err)
	p.cmd.Path, p.cmd.Args = path, slices.Concat(wrapper, p.cmd.Args)
	return p
}

// launch starts n ranks under the real Hydra, in a network namespace of its own.
func launch(t *testing.T, n int, line string) *process {
	t.Helper()
	return prepare(t, line).
		behind("sh", "-c", `echo "rank $PMI_RANK is $$" >&2 && exec "$@"`, "sh").
		behind(slices.Concat(tp.Hydra, []string{"-n", strconv.Itoa(n)})...).
		behind(tp.OwnNetwork...).start()
}

func (p *process) signalRank(rank int, sig syscall.Signal) {
	p.t.Helper()
	pid, err := strconv.Atoi(p.await(&p.stderr, fmt.Sprintf(`rank %d is (\d+)\n`, rank))[1])
	require.NoError(p.t, err)
	require.NoError(p.t, syscall.Kill(pid, sig))
}

// patterns is the first thing printed; Hydra may add its own account of a failure.
func (p *process) patterns() (doc report.Ranks) {
	p.t.Helper()
	require.NoError(p.t, json.NewDecoder(strings.NewReader(p.stdout.String())).Decode(&doc), "%s", &p.stderr)
	return doc
}

func TestOneOrTwoRanksRunTheUsualTests(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 2} {
		for _, line := range []string{"--transport shm", "--transport tcp -t tag_bw -O 4 --mode probe"} {
			doc := launch(t, n, line+" --validate --sizes 0,8,1M -w 2 -n 20 --json").exits(0).document()
			assert.Equal(t, report.Complete, doc.Status)
			require.Len(t, doc.Results, 3)
			assert.EqualValues(t, 20, doc.Results[2].Iterations)
		}
	}
}

func TestManyRanksCheckEveryByte(t *testing.T) {
	t.Parallel()
	const rounds, sizes, bytes = 2, 5, 8 + 5000 + 70000 + 1<<20
	for _, n := range []int{4, 16} {
		for _, transport := range []harness.Transport{harness.SHM, harness.TCP} {
			t.Run(fmt.Sprint(transport, "/", n), func(t *testing.T) {
				t.Parallel()
				// Here --timeout limits a whole burst, so its default would assert a speed.
				line := fmt.Sprint("--validate --sizes 0,8,5000,70000,1M -w 0 -n 2 --json --transport ", transport, " --timeout ", patience)
				doc := launch(t, n, line).exits(0).patterns()
				assert.Equal(t, report.Complete, doc.Status)
				assert.Equal(t, n, doc.Ranks)
				require.Len(t, doc.Results, 2)
				for i, pairs := range []int{n - 1, n * (n - 1)} {
					r := doc.Results[i]
					assert.EqualValues(t, pairs*rounds*sizes, r.Messages, r.Pattern)
					assert.EqualValues(t, pairs*rounds*bytes, r.Bytes, r.Pattern)
					assert.NoError(t, transport.Verify(r.Transports))
				}
			})
		}
	}
}

func TestRankZeroAlonePrintsTheTable(t *testing.T) {
	t.Parallel()
	table := launch(t, 3, "--validate -n 5000").exits(0).stdout.String() // several bursts
	assert.Regexp(t, `^3 ranks, .*every byte checked\n.* 8 B; .*\n\npattern .*\nfan-in +5,000 +10,000 .*\nall-to-all +5,000 +30,000 .*\n$`, table)
}

func TestManyRanksAccountForGrowsLosses(t *testing.T) {
	t.Parallel()
	r := launch(t, 3, "--mode grow --validate --sizes 8,64k -w 0 -n 50 --json").exits(0).patterns().Results[0]
	assert.Positive(t, r.Lost)
	assert.EqualValues(t, 2*2*50, r.Messages+r.Lost)
}

func TestAKilledRankEndsTheJob(t *testing.T) {
	t.Parallel()
	hydra, err := exec.CommandContext(tp.Context(t), tp.Hydra[0], "--version").Output()
	require.NoError(t, err)
	// It does so for any program: see docs/launchers.md.
	mayLoseStatus := regexp.MustCompile(`Version:\s+4\.2\.1\s`).Match(hydra)
	for _, n := range []int{2, 4} {
		p := launch(t, n, endless)
		p.await(&p.stdout, "msg/s")
		killed := time.Now()
		p.signalRank(n-1, syscall.SIGKILL)
		if err := p.cmd.Wait(); err != nil || !mayLoseStatus {
			assert.Positive(t, p.cmd.ProcessState.ExitCode())
		}
		assert.Less(t, time.Since(killed), tp.Promised(10*time.Second))
	}
}

func TestAStoppedRankTimesOut(t *testing.T) {
	t.Parallel()
	p := launch(t, 3, endless+" --timeout 2s --json")
	p.signalRank(2, syscall.SIGSTOP)
	doc := p.exits(exitFailed).patterns()
	assert.Equal(t, report.Failed, doc.Status)
	assert.Contains(t, doc.Error, "raise --timeout")
}

func TestAnInterruptedJobHasTheSignalsStatus(t *testing.T) {
	t.Parallel()
	p := launch(t, 2, endless)
	p.await(&p.stdout, "msg/s")
	p.signalRank(0, syscall.SIGINT)
	p.exits(130)
}

func TestManyRanksRefuseCSV(t *testing.T) {
	t.Parallel()
	assert.Equal(t, 1, strings.Count(launch(t, 3, "-v").exits(exitFailed).stderr.String(), "are for two ranks"))
}

func TestAnUnsupportedLauncherFailsTheRun(t *testing.T) {
	t.Parallel()
	p := prepare(t, "--json").behind("env", "SLURM_STEP_NUM_TASKS=4").start().exits(exitFailed)
	assert.Contains(t, p.stderr.String(), "srun --mpi=pmi2")
	assert.Equal(t, report.Failed, p.document().Status)
}
