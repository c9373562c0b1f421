package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// poollessWindows has the default -O of each test that measures no pool.
var poollessWindows = map[harness.Test]int{harness.AMLat: 1, harness.AMBW: 32, harness.PutBW: 32, harness.Get: 1}

func TestActiveMessagesPutsAndGetsMoveEveryByte(t *testing.T) {
	t.Parallel()
	for test, window := range poollessWindows {
		for _, transport := range []harness.Transport{harness.SHM, harness.TCP} {
			line := fmt.Sprintf("-t %s --transport %s", test, transport)
			t.Run(line, func(t *testing.T) {
				t.Parallel()
				doc := start(t, line+" --validate --sizes 1,5000,70000,8 -w 1 -n 35 --json").exits(0).document()
				assert.Equal(t, test, doc.Run.Test)
				assert.NoError(t, transport.Verify(doc.Run.PeerTransports))
				require.Len(t, doc.Results, 4)
				for _, r := range doc.Results {
					assert.EqualValues(t, 35, r.Iterations, "size %d", r.Size)
					assert.Equal(t, window, r.Window, "size %d", r.Size)
					assert.InEpsilon(t, float64(35*test.Messages()), r.Rate*r.Seconds, 1e-6, "size %d", r.Size)
				}
			})
		}
	}
}

func TestAServerServesPutsAndGetsOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	const line = " -O 4 -n 20 -w 2 -t "
	server, address := startServer(t)
	assert.Contains(t, start(t, address+line+"ucp_get").exits(exitFailed).stderr.String(), "start the server with --allow-rma")
	assert.Regexp(t, `^ucp_am_bw over \S+, UCX [\d.]+\n`, start(t, address+line+"UCP_AM_BW").exits(0).stdout.String())
	server.exits(0)

	server = start(t, "--server -p 0 --allow-rma")
	address = server.await(&server.stderr, `listening on (\S+)\n`)[1]
	assert.Contains(t, start(t, address+line+"ucp_get").exits(0).stdout.String(), "the interval between gets")
	server.exits(0)
}

func TestOnlyTwoRanksPutAndGet(t *testing.T) {
	t.Parallel()
	const line = "-t ucp_put_bw -n 20 -w 2 --json"
	crowd := launch(t, 3, line)
	assert.Equal(t, harness.PutBW, launch(t, 2, line).exits(0).document().Run.Test)
	assert.Contains(t, crowd.exits(exitFailed).stderr.String(), "-t ucp_put_bw is for two ranks")
}
