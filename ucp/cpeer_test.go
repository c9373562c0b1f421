package ucp_test

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// buildEcho compiles the C peer against the UCX that pkg-config finds, as cgo did.
func buildEcho(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "echo")
	out, err := exec.Command("sh", "-c", `cc -Wall -Werror -o "$0" testdata/echo.c $(pkg-config --cflags --libs ucx) `+
		`-Wl,-rpath,"$(pkg-config --variable=libdir ucx)"`, program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// startEcho returns a reader of the lines that the C peer prints.
func (r *rig) startEcho(program string, args ...string) (readLine func() string) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "UCX_TLS="+r.transport, "UCX_MM_ERROR_HANDLING=y", "UCX_LOG_FILE=stderr", "UCX_LOG_LEVEL=error")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(r, err)
	out, err := cmd.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, cmd.Start())
	r.Cleanup(func() {
		if r.Failed() {
			_ = cmd.Process.Kill()
		}
		require.NoError(r, in.Close())
		require.NoError(r, cmd.Wait())
	})
	return func() string {
		line, err := bufio.NewReader(out).ReadString('\n')
		require.NoError(r, err)
		return strings.TrimSpace(line)
	}
}

func TestCPeer(t *testing.T) {
	t.Parallel()
	program := buildEcho(t)
	msgs := tp.Series(1<<63, 2*(len(edgeSizes)+1), append(edgeSizes, 8*mib)...)
	for _, way := range []string{"address", "dial", "listen"} {
		for mode, cfg := range map[string]ucp.EndpointConfig{
			"peer": {Linger: tp.Patience}, "none": {Linger: tp.Patience, NoFailureDetection: true},
		} {
			for _, transport := range tp.Transports() {
				if way != "address" && transport != "tcp" {
					continue // these listen on the loopback interface
				}
				t.Run(fmt.Sprint(way, "/", mode, "/", transport), func(t *testing.T) {
					t.Parallel()
					r := newRig(t, transport)
					pool, args := r.pool(), []string{way, mode, strconv.Itoa(len(msgs))}
					var ep *ucp.Endpoint
					var err error
					switch way {
					case "address":
						native, hexErr := hex.DecodeString(r.startEcho(program, append(args, hex.EncodeToString(r.worker.Address().Native()))...)())
						require.NoError(t, hexErr)
						ep, err = r.worker.Connect(ucp.FromNative(native), cfg)
					case "dial":
						l := r.listen("127.0.0.1:0")
						r.startEcho(program, append(args, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))...)
						ep, err = l.Accept(tp.Context(t), cfg)
					case "listen":
						ep, err = r.worker.Dial(tp.Context(t), "127.0.0.1:"+r.startEcho(program, args...)(), cfg)
					}
					require.NoError(t, err)
					for _, want := range msgs {
						r.send(ep, want)
						m, err := pool.Recv(tp.Context(t))
						require.NoError(t, err)
						require.Equal(t, want, tp.Msg{Tag: m.Tag(), Size: len(m.Bytes())})
						require.True(t, tp.Intact(m.Tag(), m.Bytes()))
						m.Release()
					}
					require.NotEmpty(t, ep.Transports())
					require.NoError(t, ep.Close())
				})
			}
		}
	}
}
