package examples_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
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
	if tp.RanApart(t) { // a restarted server needs its port again
		return
	}
	t.Setenv("UCX_NET_DEVICES", "lo")
	bin := t.TempDir()
	out, err := exec.Command("go", "build", "-ldflags=-s", "-o", bin, "./...").CombinedOutput()
	require.NoError(t, err, "%s", out)
	command := func(t *testing.T, args ...string) *exec.Cmd {
		return exec.CommandContext(tp.Context(t), filepath.Join(bin, args[0]), args[1:]...)
	}
	serveAt := func(t *testing.T, addr string, args ...string) (server *exec.Cmd, bound string) {
		server = command(t, append(args, addr)...)
		log, err := server.StderrPipe()
		require.NoError(t, err)
		require.NoError(t, server.Start())
		t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
		line, err := bufio.NewReader(log).ReadString('\n')
		require.NoError(t, err)
		_, bound, _ = strings.Cut(line, "serving at ")
		return server, bound
	}
	serve := func(t *testing.T, args ...string) (*exec.Cmd, string) { return serveAt(t, "127.0.0.1:0", args...) }
	run := func(t *testing.T, args ...string) string {
		out, err := command(t, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}

	t.Run("hello", func(t *testing.T) { require.Equal(t, "42 hello\n", run(t, "hello")) })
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
	t.Run("blockstore", func(t *testing.T) {
		const block, blocks = 4096, 2000
		path, content := filepath.Join(t.TempDir(), "blocks"), make([]byte, blocks*block)
		require.NoError(t, os.WriteFile(path, tp.Fill(1, content[:len(content)-100]), 0o400))
		server, addr := serveAt(t, tp.ClosedAddress(t), "blockstore", "serve", path)
		addr = strings.TrimSpace(addr)
		client := command(t, "blockstore", "get", addr)
		client.Stderr = os.Stderr
		in, inErr := client.StdinPipe()
		out, outErr := client.StdoutPipe()
		require.NoError(t, errors.Join(inErr, outErr, client.Start()))
		ask := func(seed uint64) (check func()) {
			var want []byte
			for _, n := range rand.New(rand.NewPCG(seed, 1)).Perm(blocks) {
				want = append(want, content[n*block:][:block]...)
				fmt.Fprint(in, " ", n)
			}
			fmt.Fprint(in, "\r\n")
			return func() {
				got := make([]byte, len(want))
				_, err := io.ReadFull(out, got)
				require.NoError(t, err)
				require.True(t, bytes.Equal(want, got), "wrong blocks")
			}
		}
		ask(0)()
		for _, end := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			check := ask(uint64(end))
			require.NoError(t, server.Process.Signal(end))
			require.Equal(t, end == syscall.SIGTERM, server.Wait() == nil)
			server, _ = serveAt(t, addr, "blockstore", "serve", path)
			check()
			ask(100)()
		}
		require.NoError(t, errors.Join(in.Close(), client.Wait()))

		for line, cause := range map[string]string{"1 2000": "the last is 1999", "1,2": "separate whole numbers"} {
			client = command(t, "blockstore", "get", addr)
			client.Stdin = strings.NewReader(line)
			text, err := client.CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(text), cause)
		}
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
