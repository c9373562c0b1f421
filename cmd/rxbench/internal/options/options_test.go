package options

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string][]int{
		"4k,4K,4kb,4KB,4KiB,4kib,4Ki, 4 KiB ,4096,4096B": {4096, 4096, 4096, 4096, 4096, 4096, 4096, 4096, 4096, 4096},
		"1.5k,1M,1GiB,8 bytes":                           {1536, 1 << 20, 1 << 30, 8},
		"0,1..8":                                         {0, 1, 2, 4, 8},
		"0..2":                                           {0, 1, 2},
		"3 .. 16":                                        {3, 6, 12, 16},
		"1M..4MiB,8..8":                                  {1 << 20, 2 << 20, 4 << 20, 8},
	} {
		got, err := parseSizes(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestCPUsAsTasksetTakesThem(t *testing.T) {
	allowed := []int{0, 1, 2, 3, 4, 6}
	for text, want := range map[string][]int{
		"3,1": {3, 1}, "0-1": {0, 1}, "0-3,6": {0, 1, 2, 3, 6}, "6, 2 - 3": {6, 2, 3}, "2-2": {2}, "0-6:2": {0, 2, 4, 6}, "1-4:2": {1, 3},
		"1-4:9223372036854775807": nil, "0-6": nil, "0-99999999999": nil, "3-1": nil, "-1": nil, "1-": nil, "0-1-2": nil, "0-3:0": nil, "1:2": nil, "0,": nil,
	} {
		got, err := parseCPUsAmong(text, allowed)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == nil, err != nil, text)
	}
}

func TestARangeOfCPUsReachesEachRole(t *testing.T) {
	allowed, err := harness.AllowedCPUs()
	require.NoError(t, err)
	cpus := fmt.Sprintf(" -c %[1]d-%[1]d", allowed[0])
	for _, line := range []string{"", "--server", "127.0.0.1"} {
		o, err := Parse(strings.Fields(line + cpus))
		require.NoError(t, err, line)
		assert.Equal(t, allowed[:1], o.CPUs, line)
	}
	_, err = Parse(strings.Fields("compare" + cpus))
	assert.ErrorContains(t, err, "another for the senders")
}

func TestUCXsNamesOfTransports(t *testing.T) {
	for name, family := range map[string]string{"sm": "shm", "SM": "shm", "ib": "rdma", "all": "auto"} {
		for _, line := range [][]string{{"--transport"}, {"--server", "--transport"}, {"compare", "--clients", "1", "--transport"}} {
			want, refused := Parse(append(line, family))
			got, err := Parse(append(line, name))
			if refused != nil {
				assert.ErrorContains(t, err, "use shm or tcp", name)
				continue
			}
			require.NoError(t, err, name)
			assert.Equal(t, want, got, name)
		}
	}
}

func TestPerftestLettersKeepTheirMeaning(t *testing.T) {
	o, err := Parse([]string{"node7", "-t", "TAG-BW", "-s4k", "-n", "1_000", "-w", "0", "-O", "8", "-p", "99", "-fv",
		"--Transport= TCP ", "--MODE", "Grow", "--validate", "--timeout", "2 M"})
	require.NoError(t, err)
	assert.Equal(t, Options{
		Role: Client, Address: "node7:99", Format: report.CSV, Final: true,
		Setup: harness.Setup{Transport: harness.TCP, Contender: harness.Grow, Largest: 4096, Timeout: 2 * time.Minute},
		Plan:  harness.Plan{Test: harness.TagBW, Sizes: []int{4096}, Iterations: 1000, Window: 8, Validate: true},
	}, o)
}

func TestRolesAndAddresses(t *testing.T) {
	for line, want := range map[string]struct {
		role    Role
		address string
	}{
		"":                             {SelfContained, ""},
		"--server":                     {Server, "127.0.0.1:13337"},
		"--server --bind 0.0.0.0 -p 0": {Server, "0.0.0.0:0"},
		"tcp://127.0.0.1:7":            {Client, "127.0.0.1:7"},
		"127.0.0.1":                    {Client, "127.0.0.1:13337"},
		"node7:99":                     {Client, "node7:99"},
		"::1":                          {Client, "[::1]:13337"},
		"[::1]":                        {Client, "[::1]:13337"},
		"[::1]:99":                     {Client, "[::1]:99"},
		"-h":                           {Inform, ""},
		"--version":                    {Inform, ""},
	} {
		o, err := Parse(strings.Fields(line))
		require.NoError(t, err, line)
		assert.Equal(t, want.role, o.Role, line)
		assert.Equal(t, want.address, o.Address, line)
	}
}

func TestACountAloneMeansEightBytes(t *testing.T) {
	o, err := Parse([]string{"-n", "1000000"})
	require.NoError(t, err)
	assert.Equal(t, []int{8}, o.Plan.Sizes)
}

func TestAServerListsTheFlagsItIgnores(t *testing.T) {
	o, err := Parse(strings.Fields("--server -p 99 -t tag_bw --mode grow"))
	require.NoError(t, err)
	assert.Equal(t, []string{"-t", "--mode"}, o.Ignored)
}

func TestOnlyItsOwnFlagLetsAServerUseRMA(t *testing.T) {
	for line, allowed := range map[string]bool{"--server -t ucp_put_bw": false, "--server -t UCP-Put-BW --allow-rma": true} {
		o, err := Parse(strings.Fields(line))
		require.NoError(t, err)
		assert.Equal(t, allowed, o.AllowRMA, line)
		assert.Equal(t, []string{"-t"}, o.Ignored, line)
	}
}

func TestTheSecondProcessUnderstandsItsArguments(t *testing.T) {
	cpus, err := harness.AllowedCPUs()
	require.NoError(t, err)
	o, err := Parse([]string{"--" + harness.SecondFlag, "--cpus", harness.FormatCPUs(cpus)})
	require.NoError(t, err)
	assert.Equal(t, Second, o.Role)
	assert.Equal(t, cpus, o.CPUs)
	help, err := Parse([]string{"-h"})
	require.NoError(t, err)
	assert.Contains(t, help.Text, "--sizes")
	assert.NotContains(t, help.Text, harness.SecondFlag)
}

func TestEachMistakeGetsOneLineWithTheFix(t *testing.T) {
	for line, fix := range map[string]string{
		"-t put_lat":                            "use tag_lat, tag_bw, ucp_am_lat, ucp_am_bw, ucp_put_bw or ucp_get",
		"-t ucp_am_lat -O 4":                    "use -t ucp_am_bw",
		"-t ucp_am_bw --mode grow":              "drop --mode",
		"-t ucp_get --sizes 0,8":                "sizes from 1",
		"node7 -t ucp_get --allow-rma":          "is for the server",
		"ucx://127.0.0.1:7":                     "no TCP address",
		"unix:///run/s":                         "no TCP address",
		"--transport udp":                       "use shm, tcp, rdma or auto",
		"--transport rc_x":                      "use rdma",
		"--transport RoCE":                      "use rdma",
		"--transport mm":                        "use shm",
		"compare --clients 1 --transport posix": "use shm,",
		"compare --clients 1 --transport rc":    "use shm or tcp",
		"-c 1-0":                                "write 0-1",
		"--mode fixed":                          "use reserve, grow or probe",
		"-s big":                                "like 8, 4k or 1MiB",
		"-s -1":                                 "like 8, 4k or 1MiB",
		"-s 1.5":                                "like 8, 4k or 1MiB",
		"-s 2G":                                 "at most 1.0 GiB",
		"-s 99999999999999999999999":            "at most 1.0 GiB",
		"-s 8,64":                               `write --sizes "8,64"`,
		"-s 4 KiB":                              "without spaces",
		"--sizes 8, 64":                         "without spaces",
		"--sizes 1 .. 4k":                       "without spaces",
		"--sizes 1-4k":                          "1..4MiB",
		"--sizes 8,":                            "1..4MiB",
		"--sizes 4k..1":                         "write 1..4k",
		"-s 8 --sizes 8":                        "keep one",
		"-n 0":                                  "from 1 to",
		"-n 1e6":                                "plain digits",
		"-w -1":                                 "from 0 to",
		"-n":                                    "-n needs a value",
		"-O 4":                                  "add -t tag_bw",
		"-t tag_bw -O 99 -s 1G --validate":      "lower -O",
		"-c 99999":                              "choose from",
		"-v --json":                             "keep one",
		"--json=yes":                            "write --json alone",
		"--timeout 5":                           "like 30s",
		"-validate":                             "write --validate",
		"-sizes=8":                              "write --sizes",
		"--transports tcp":                      "did you mean --transport?",
		"--zzz":                                 "--help",
		"-o 4":                                  "did you mean -O?",
		"-x tcp":                                "use --transport",
		"-p 99":                                 "add --server",
		"--bind 127.0.0.1":                      "add --server",
		"--server --bind=":                      "like 127.0.0.1",
		"--server node7":                        "write --bind",
		"server":                                "write --server",
		"node7 node8":                           "at most one",
		"node7 -p 70000":                        "to 65535",
		"node7:http":                            "to 65535",
		"node7:99 -p 99":                        "keep one",
	} {
		_, err := Parse(strings.Fields(line))
		if assert.ErrorContains(t, err, fix, line) {
			assert.NotContains(t, err.Error(), "\n", line)
		}
	}
}
