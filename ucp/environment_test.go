package ucp_test

import (
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() {
	// Prints the warnings of a default context, and then its error.
	roles["context"] = func() error {
		ucp.SetLogger(slog.New(slog.NewTextHandler(os.Stdout, nil)))
		c, err := ucp.NewContext(ucp.Config{})
		if err == nil {
			err = c.Close()
		}
		fmt.Print("error: ", err)
		return nil
	}
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{
		"UCX_NET_DEVICES=lo, eth0", `UCX_NET_DEVICES="eth0"`, "UCX_NET_DEVICES=ETH0\r", "UCX_NET_DEVICES=mlx5_0:1,eth0",
		"UCX_NET_DEVICES=^lo", "UCX_NET_DEVICES=eth[0-1]", "UCX_TLS=sm, tcp", "UCX_TLS='TCP' ", "UCX_TLS=rc,tcp",
	} {
		onHosts(t, variable, func(t *testing.T) {
			hosts := tp.Hosts(t)
			connectsBothWays(t, startOn(t, hosts[0], ucp.Config{}, "env", variable), startOn(t, hosts[1], ucp.Config{}))
		})
	}
}

func TestVariableThatIsWrongIsNamedWhenTheContextIsMade(t *testing.T) {
	t.Parallel()
	onHosts(t, "on one host", func(t *testing.T) {
		h := tp.FirstHost(t)
		deadEnd(t, h, "eth0", "192.0.2.1/24")
		h.Run(t, "ip link add down0 type veth peer name down1")
		const starts = `(?s).*error: <nil>`
		for variable, want := range map[string]string{
			"UCX_NET_DEVICES=eth7":      `error: .*UCX_NET_DEVICES names eth7 \(there is none\), and this host has eth0, lo`,
			"UCX_NET_DEVICES=mlx5_0:1":  `error: .*UCX_NET_DEVICES names mlx5_0:1 \(there is none\)`,
			"UCX_NET_DEVICES=down0":     `error: .*UCX_NET_DEVICES names down0 \(it is down\)`,
			"UCX_NET_DEVICES=eth0,eth7": `WARN.*UCX_NET_DEVICES names eth7` + starts,
			"UCX_TLS=sm,tpc":            `error: .*UCX_TLS is "sm,tpc".*'tpc' is not available`,
			"UCX_TLS=sm,rc":             `error: .*UCX_TLS is "sm,rc".*'rc' is not available`,
			"UCX_TLS=tcp,cuda_copy":     `WARN.*UCX_TLS is .*cuda_copy` + starts,
			"UCX_NET_DEVICE=eth0":       `error: .*no variable UCX_NET_DEVICE: write UCX_NET_DEVICES`,
			"UCX_TSL=tcp":               `error: .*no variable UCX_TSL: write UCX_TLS`,
			"ucx_tls=tcp":               `error: .*no variable ucx_tls: write UCX_TLS`,
			"UCX_RNDV_THRESH=lots":      `error: .*variable UCX_RNDV_THRESH cannot be "lots"`,
			"UCX_RNDV_TRESH=8k":         `WARN.*no variable UCX_RNDV_TRESH` + starts,
			"UCX_NET_DEVICES=":          `error: .*UCX_NET_DEVICES names no device`,
			"UCC_TLS=ucp":               `^error: <nil>`,
			"UCX_TAG=v1":                starts,
		} {
			out, err := tp.Command(t, "context", append(h.Enter(), "env", variable)...).CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.Regexp(t, want, string(out), variable)
		}
	})
}

func TestDevicesNamedInUCXsFileWin(t *testing.T) {
	t.Parallel()
	onHosts(t, "lo", func(t *testing.T) {
		directory := t.TempDir()
		require.NoError(t, os.WriteFile(directory+"/ucx.conf", []byte("UCX_NET_DEVICES=lo\n"), 0o600))
		hosts := tp.Hosts(t)
		server := startOn(t, hosts[0], ucp.Config{}, "env", "UCX_CONFIG_DIR="+directory)
		err := startOn(t, hosts[1], ucp.Config{}).TryConnect(server.Address)
		require.ErrorContains(t, err, "leads to it: 127.0.0.1 (only its own host reaches it): add a route")
	})
}

func TestWorkersDoWithoutDevShm(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"read-only": "mount -t tmpfs -o ro none /dev/shm",
		"missing":   "mount -t tmpfs none /dev && touch /dev/null",
	} {
		onHosts(t, name, func(t *testing.T) {
			h := tp.FirstHost(t)
			h.Run(t, setup)
			server, client := startOn(t, h, ucp.Config{}), startOn(t, h, ucp.Config{Transports: []string{"sm"}})
			connectsBothWays(t, server, client)
			require.Equal(t, []string{"sysv"}, client.Transports())
		})
	}
}
