package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

var tests = []harness.Test{harness.TagLat, harness.TagBW}

func TestAloneItPrintsAPingPongTable(t *testing.T) {
	t.Parallel()
	p := start(t, "").exits(0)
	assert.Regexp(t, `^tag_lat over \S+, UCX `+ucp.Version()+", mode reserve", p.stdout.String())
	assert.Regexp(t, `(?m)^ +8 B +[1-9]`, p.stdout.String())
	assert.Regexp(t, `(?m)^ +4 MiB +[1-9]`, p.stdout.String())
	assert.Empty(t, p.stderr.String())
}

func TestEveryByteArrivesAtEverySize(t *testing.T) {
	t.Parallel()
	sizes, rows := tp.Scaled("0,1..1MiB", "0,1..64MiB"), tp.Scaled(22, 28)
	for _, test := range tests {
		for _, transport := range []harness.Transport{harness.SHM, harness.TCP} {
			for _, mode := range harness.Modes {
				line := fmt.Sprintf("-t %s --transport %s --mode %s", test, transport, mode)
				t.Run(line, func(t *testing.T) {
					t.Parallel()
					doc := start(t, line+" --validate -w 1 -n 2 --json --sizes "+sizes).exits(0).document()
					assert.Equal(t, report.Complete, doc.Status)
					assert.NoError(t, transport.Verify(doc.Run.Transports))
					require.Len(t, doc.Results, rows)
					for _, r := range doc.Results {
						assert.EqualValues(t, 2, r.Iterations, "size %d", r.Size)
						assert.Positive(t, r.Rate, "size %d", r.Size)
						// Each doubling past the first buffers costs every
						// receiving pool one message.
						var lost int64
						if mode == harness.Grow && r.Size > 4096 {
							lost = test.Messages()
							assert.Equal(t, lost, r.Grown, "size %d", r.Size)
						}
						assert.Equal(t, lost, r.Lost, "size %d", r.Size)
					}
				})
			}
		}
	}
}

func TestAStreamAccountsForItsLosses(t *testing.T) {
	t.Parallel()
	r := start(t, "-t tag_bw --mode grow --validate -s 5000 -w 0 -n 10000 -O 64 --json").exits(0).document().Results[0]
	assert.Positive(t, r.Lost)
	assert.InDelta(t, float64(r.Iterations-r.Lost), r.Rate*r.Seconds, 0.01)
}

func TestSteadyTrafficDoesNotAllocate(t *testing.T) {
	t.Parallel()
	if tp.Sanitized() {
		t.Skip("sanitizers move values to the heap; the plain run covers this")
	}
	for _, test := range tests {
		r := start(t, "--transport shm --json -n 50000 -t "+string(test)).exits(0).document().Results[0]
		assert.Less(t, r.Allocs, 0.05, test)
	}
}

func TestCSVKeepsPerftestsUnits(t *testing.T) {
	t.Parallel()
	lines := strings.Fields(start(t, "-t tag_lat -s 64k -n 200 -w 10 -f -v").exits(0).stdout.String())
	require.Len(t, lines, 2)
	row := map[string]float64{}
	for i, name := range strings.Split(lines[0], ",") {
		v, err := strconv.ParseFloat(strings.Split(lines[1], ",")[i], 64)
		require.NoError(t, err)
		row[name] = v
	}
	assert.EqualValues(t, 200, row["iterations"])
	assert.InEpsilon(t, 1e6/row["overall_lat"], row["overall_mr"], 0.01)
	assert.InEpsilon(t, row["overall_mr"]/16, row["overall_bw"], 0.01)
}

func TestAServerOutlastsAStrangerAndServesOneRun(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	server, address := startServer(t)
	assert.True(t, strings.HasPrefix(address, "127.0.0.1:"), address)
	stranger, err := net.Dial("tcp", address)
	require.NoError(t, err)
	_, err = stranger.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	require.NoError(t, err)
	server.await(&server.stderr, "not rxbench")
	require.NoError(t, stranger.Close())

	doc := start(t, address+" --transport tcp --mode probe --validate --sizes 8,1M -n 20 -w 2 --json").exits(0).document()
	assert.Equal(t, []string{"tcp"}, doc.Run.PeerTransports)
	assert.Len(t, doc.Results, 2)
	server.exits(0)

	assert.Contains(t, start(t, tp.ClosedAddress(t)).exits(exitFailed).stderr.String(), "start rxbench --server")
}

func TestAMissingTransportFailsTheRun(t *testing.T) {
	t.Parallel()
	// The tests allow only the device lo, which has no RDMA.
	doc := start(t, "--transport rdma --json").exits(exitFailed).document()
	assert.Equal(t, report.Failed, doc.Status)
	assert.Contains(t, doc.Error, "rdma")
	assert.Empty(t, doc.Results)
}

func TestABadFlagGetsOneLine(t *testing.T) {
	t.Parallel()
	p := start(t, "--mode fixed").exits(exitUsage)
	assert.Equal(t, "rxbench: --mode: \"fixed\" is unknown; use reserve, grow or probe\n", p.stderr.String())
	assert.Empty(t, p.stdout.String())
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	assert.Contains(t, start(t, "-h").exits(0).stdout.String(), "--sizes LIST")
	assert.Contains(t, start(t, "--version").exits(0).stdout.String(), ucp.Version())
}

func TestEachEndIsPinnedToItsCPU(t *testing.T) {
	t.Parallel()
	cpus, err := harness.AllowedCPUs()
	require.NoError(t, err)
	first, last := cpus[0], cpus[len(cpus)-1]
	p := start(t, fmt.Sprintf("%s -c %d,%d", endless, first, last))
	for _, end := range []struct{ pid, cpu int }{{p.cmd.Process.Pid, first}, {p.second(), last}} {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", end.pid))
		require.NoError(t, err)
		require.NotEmpty(t, threads)
		for _, path := range threads {
			status, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Contains(t, string(status), fmt.Sprintf("Cpus_allowed_list:\t%d\n", end.cpu))
		}
	}
}
