package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	"github.com/ucxrx/ucxrx/ucp"
)

func prepareCompare(t *testing.T, line string) *process {
	t.Helper()
	cpus, err := harness.AllowedCPUs()
	require.NoError(t, err)
	if len(cpus) < 2 {
		t.Skip("rxbench compare needs two CPUs")
	}
	return prepare(t, "compare "+line)
}

func (p *process) comparison() (doc report.Comparison) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.stdout.String()), &doc))
	return doc
}

func TestCompareMeasuresEveryRow(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := prepareCompare(t, "--rounds 1 --time 1ms --json --out "+dir)
	// This is a hundred runs in one, and rxbench bounds each itself. A limit
	// on their sum would assert the machine's speed.
	p.limit.Stop()
	doc := p.start().exits(0).comparison()
	assert.Equal(t, 1, doc.FormatVersion)
	assert.Equal(t, report.Complete, doc.Status)
	_, noPerftest := compare.FindPerftest(t.Context(), ucp.Version())
	require.NotEmpty(t, doc.Checks)
	for _, o := range doc.Checks {
		assert.Equal(t, noPerftest != nil && o.Base.Contender == harness.Perftest, o.Verdict == compare.Unmeasured, "%+v", o)
	}
	for _, f := range doc.Figures {
		s := f.Samples[0]
		assert.InEpsilon(t, float64(f.Size), s.MiBPerSecond*(1<<20)*s.Nanos/1e9, 0.001, "%s %s", f.Work, f.Label())
		assert.Zero(t, s.Lost, "%s %s", f.Work, f.Label())
		if f.Transport != harness.SHM {
			assert.Zero(t, s.Handoff, "%s %s", f.Work, f.Label())
		}
		if f.Gap > 0 {
			assert.Positive(t, s.PeerCPU, "%s %s", f.Work, f.Label())
		}
	}
	for name, want := range map[string]string{
		"compare.txt":       `(?m)^bare-cgo .* time .*<= 1.2 +(met|missed)$(?s:.*)^link-paced .* gap10ms .*net.Conn,tcp .*server CPU`,
		"compare.json":      `"format_version":1`,
		"compare.bench":     `(?m)^BenchmarkCompare/work=latency,shm/size=8B/by=c \d+ [\d.]+ ns/op`,
		"latency-shm.svg":   "C loop",
		"latency-tcp.svg":   "net.Conn",
		"bandwidth-shm.svg": "ucxrx Probe",
	} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Regexp(t, want, string(text), name)
	}
}

func TestCompareWithoutPerftest(t *testing.T) {
	t.Parallel()
	p := prepareCompare(t, "--only Latency_SHM --rounds 2 --time 2ms --json")
	p.cmd.Env = append(p.cmd.Env, "PATH="+t.TempDir())
	doc := p.start().exits(0).comparison()
	assert.Equal(t, []string{"ucx_perftest is left out: it is not on PATH"}, doc.Notes)
	require.Len(t, doc.Checks, 2)
	assert.Positive(t, doc.Checks[0].Value.Median)
	assert.Len(t, doc.Samples(doc.Checks[0].Base), 2)
	assert.Equal(t, compare.Unmeasured, doc.Checks[1].Verdict)
}

func TestCompareRefusesPerftestOfAnotherVersion(t *testing.T) {
	t.Parallel()
	if _, err := compare.FindPerftest(t.Context(), ucp.Version()); err != nil {
		t.Skip("no usable ucx_perftest:", err)
	}
	_, err := compare.FindPerftest(t.Context(), "1.0.0")
	assert.ErrorContains(t, err, "put the one of UCX 1.0.0 first on PATH")
}

func TestCompareWorkload(t *testing.T) {
	t.Parallel()
	doc := prepareCompare(t, "--dist uniform -s 16k --clients 3 --rounds 1 --time 10ms --json").start().exits(0).comparison()
	require.Len(t, doc.Figures, 3)
	for _, f := range doc.Figures {
		s := f.Samples[0]
		assert.Equal(t, f.Contender == harness.Grow, s.Lost > 0, "%s lost %d", f.Contender, s.Lost)
		assert.Zero(t, s.Messages%3)
		assert.Positive(t, min(s.LeaderCPU, s.PeerCPU, s.MiBPerSecond, float64(s.PoolPeak), float64(s.Resident)), "%+v", s)
	}
	table := prepareCompare(t, "--dist LogNormal --transport tcp --rounds 1 --time 2ms").start().exits(0).stdout.String()
	assert.Regexp(t, `(?m)^stream tcp log-normal 4KiB +probe,buffer,senders1 +1( +[\d.]+){8} +0$`, table)
}

func TestCompareInterrupted(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "out")
	p := prepareCompare(t, "--only bare-cgo --rounds 1000 --json --out "+dir).start()
	require.Eventually(t, func() bool { _, err := os.Stat(dir); return err == nil }, patience, 5*time.Millisecond)
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGINT))
	doc := p.exits(130).comparison()
	assert.Equal(t, report.Interrupted, doc.Status)
	assert.Equal(t, compare.Unmeasured, doc.Checks[0].Verdict)
}

func TestCompareBadInput(t *testing.T) {
	t.Parallel()
	for line, fix := range map[string]string{
		"--only sweep,depth":          `"depth" is unknown; use latency-shm, `,
		"sweep":                       "like --only ",
		"--round 3":                   "did you mean --rounds?",
		"--time 20":                   "with its unit",
		"--clients 0":                 "from 1 to 64",
		"--clients 2 -s 1g":           "4MiB",
		"--dist zipf":                 "log-normal or bursts",
		"--dist all --only bare-cgo":  "run them apart",
		"-s 4k":                       "add --dist or --clients",
		"--json --benchstat":          "--out DIR",
		"--only bare-cgo --rounds -1": "from 1 to 1000",
	} {
		text := prepareCompare(t, line).start().exits(exitUsage).stderr.String()
		assert.Contains(t, text, fix, line)
		assert.Equal(t, 1, strings.Count(text, "\n"), text)
	}
}
