package examples_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

func TestExamples(t *testing.T) {
	t.Setenv("UCX_NET_DEVICES", "lo")
	bin := t.TempDir()
	out, err := exec.Command("go", "build", "-ldflags=-s", "-o", bin, "./...").CombinedOutput()
	require.NoError(t, err, "%s", out)
	command := func(t *testing.T, args ...string) *exec.Cmd {
		return exec.CommandContext(tp.Context(t), filepath.Join(bin, args[0]), args[1:]...)
	}
	serve := func(t *testing.T, args ...string) (server *exec.Cmd, addr string) {
		server = command(t, append(args, "127.0.0.1:0")...)
		log, err := server.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, server.Start())
		t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
		line, err := bufio.NewReader(log).ReadString('\n')
		require.NoError(t, err)
		_, addr, _ = strings.Cut(line, "serving at ")
		return server, addr
	}
	run := func(t *testing.T, args ...string) string {
		out, err := command(t, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}

	t.Run("echo", func(t *testing.T) {
		server, addr := serve(t, "echo-server")
		require.Regexp(t, `^hello over \[(sysv|posix)\]\n$`, run(t, "echo-client", addr, "hello"))
		require.NoError(t, server.Process.Signal(syscall.SIGTERM))
		require.NoError(t, server.Wait())
	})
	t.Run("metrics", func(t *testing.T) {
		_, addrs := serve(t, "metrics", "127.0.0.1:0")
		addr, url, _ := strings.Cut(strings.TrimSpace(addrs), " and ")
		node, err := link.New(link.Config{Name: `a "client"`})
		require.NoError(t, err)
		defer node.Close()
		reply, err := node.Client(addr).Call(tp.Context(t), 0, []byte("hello"))
		require.NoError(t, err)
		reply.Release()

		page, err := http.Get(url)
		require.NoError(t, err)
		defer page.Body.Close()
		type peer struct {
			Name          string
			BytesReceived int
		}
		var vars struct {
			Link  link.Stats
			Peers []peer `json:"link_peers"`
		}
		require.NoError(t, json.NewDecoder(page.Body).Decode(&vars))
		require.Positive(t, vars.Link.PeakQueuedBytes)
		require.Equal(t, []peer{{`a "client"`, 5}}, vars.Peers)
	})
	t.Run("paramserver", func(t *testing.T) {
		_, addr := serve(t, "paramserver", "serve")
		var clients []*exec.Cmd
		for range 4 {
			client := command(t, "paramserver", "push", addr, "3")
			client.Stderr = os.Stderr
			require.NoError(t, client.Start())
			clients = append(clients, client)
		}
		for _, client := range clients {
			require.NoError(t, client.Wait())
		}
		sums := run(t, "paramserver", "push", addr, "0")
		require.Equal(t, 5, strings.Count(sums, "values from 12 to 12\n"), sums)
		require.Contains(t, sums, "8388608 values")
	})
}
