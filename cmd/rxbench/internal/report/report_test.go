package report

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

func render(t *testing.T, format Format) string {
	t.Helper()
	var out strings.Builder
	output := Output{W: &out, Format: format}
	w := NewPair(output)
	require.NoError(t, w.Start(harness.Conditions{
		Test: harness.TagLat, Mode: harness.Grow, Transport: harness.SHM,
		Transports: []string{"sysv", "cma"}, PeerTransports: []string{"sysv", "cma"}, UCX: "1.13.1", PeerUCX: "1.13.1",
	}))
	require.NoError(t, w.Result(harness.Result{
		Size: 4096, Window: 1, Iterations: 1000, Seconds: 0.004,
		Latency: harness.Distribution{P50: 1.5, P99: 12.5, P999: 130, Max: 1400, Mean: 2},
		Rate:    500000, Bandwidth: 1953.125, Allocs: 0.25, Lost: 3, Grown: 2, Partial: true,
	}))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.ErrorIs(t, output.End(stopped, w, errors.New("a consequence")), context.Canceled)
	return out.String()
}

func TestTable(t *testing.T) {
	lines := strings.Split(render(t, Table), "\n")
	assert.Equal(t, "tag_lat over sysv+cma, UCX 1.13.1, mode grow", lines[0])
	assert.Equal(t, "4 KiB 1,000 1.500 12.5 130.0 1,400 500,000 1,953 0.25 3 2 (partial)",
		strings.Join(strings.Fields(lines[4]), " "))
}

func TestCSVHasPerftestsColumns(t *testing.T) {
	assert.Equal(t, "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"+
		"1000,1.500,2.000,2.000,1953.12,1953.12,500000,500000\n", render(t, CSV))
}

func TestJSONKeepsFormatVersion1(t *testing.T) {
	assert.JSONEq(t, `{
		"format_version": 1, "status": "interrupted",
		"run": {
			"test": "tag_lat", "mode": "grow", "validate": false, "transport_requested": "shm",
			"transports": ["sysv", "cma"], "peer_transports": ["sysv", "cma"],
			"ucx_version": "1.13.1", "peer_ucx_version": "1.13.1"
		},
		"results": [{
			"size_bytes": 4096, "window": 1, "iterations": 1000, "seconds": 0.004,
			"latency_us": {"p50": 1.5, "p99": 12.5, "p99_9": 130, "max": 1400, "mean": 2},
			"messages_per_second": 500000, "mib_per_second": 1953.125, "allocs_per_message": 0.25,
			"lost": 3, "grown": 2, "partial": true
		}]
	}`, render(t, JSON))
}

func TestComparisonHasALineForEachKindOfCores(t *testing.T) {
	near := harness.Sample{Handoff: 40, Cores: harness.Near, Nanos: 200, LeaderCPU: 2500, PeerCPU: 3500}
	far := harness.Sample{Handoff: 160, Cores: harness.Far, Nanos: 800}
	e := harness.Entry{Work: harness.Work{Test: harness.Latency, Transport: harness.SHM, Size: 8, Gap: time.Millisecond}, Contender: harness.Link}
	table := string(comparisonTable(compare.Results{Figures: []compare.Figure{{Entry: e, Samples: []harness.Sample{far, near, far}}}}))
	_, lines, _ := strings.Cut(table, "lost\n")
	assert.Equal(t, "latency shm gap1ms 8B link 1 near 40.0 0.200 5000000 0 2.50 3.50 0 0 0 "+
		"latency shm gap1ms 8B link 2 far 160 0.800 1250000 0 0 0 0 0 0", strings.Join(strings.Fields(lines), " "))
}

func TestSizesAreExact(t *testing.T) {
	for size, want := range map[int]string{0: "0 B", 4097: "4097 B", 1536 << 10: "1536 KiB", 1 << 30: "1 GiB"} {
		assert.Equal(t, want, harness.SizeText(size))
	}
}

func TestAResultTakesThePlaceOfTheProgressLine(t *testing.T) {
	var terminal strings.Builder
	out := Output{W: &terminal, Terminal: &terminal}
	out.Progress("working")
	require.NoError(t, out.printIn(Table, "done"))
	assert.Equal(t, eraseLine+"working"+eraseLine+"done", terminal.String())
}
