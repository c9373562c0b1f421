package ucp_test

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"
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

// cPeer is a program of testdata, and the rig's endpoint to it.
type cPeer struct {
	*rig
	ep  *ucp.Endpoint
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// buildC compiles against the UCX that pkg-config finds, as cgo did.
func buildC(t testing.TB, name string) string {
	program := filepath.Join(t.TempDir(), name)
	out, err := exec.Command("sh", "-c", `cc -Wall -Werror -o "$0" "testdata/$1.c" $(pkg-config --cflags --libs ucx) `+
		`-Wl,-rpath,"$(pkg-config --variable=libdir ucx)"`, program, name).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// withCPeers runs f for each way of connecting, error mode and transport.
func withCPeers(t *testing.T, name string, change func(*tp.Setup), f func(c *cPeer, detectsFailure bool)) {
	t.Parallel()
	program := buildC(t, name)
	for _, way := range []string{"address", "dial", "listen"} {
		for mode, cfg := range errorModes {
			for _, transport := range tp.Transports() {
				if way != "address" && transport != "tcp" {
					continue // these listen on the loopback interface
				}
				t.Run(fmt.Sprint(way, "/", mode, "/", transport), func(t *testing.T) {
					t.Parallel()
					c := &cPeer{rig: (&rig{T: t, transport: transport}).with(func(s *tp.Setup) {
						withNativePeers(s)
						change(s)
					})}
					c.meet(program, way, mode)
					f(c, !cfg.NoFailureDetection)
					require.NoError(t, c.ep.Close()) // before the peer exits, which mode NONE would not notice
				})
			}
		}
	}
}

func (c *cPeer) meet(program, way, mode string) {
	cfg := errorModes[mode]
	cfg.Linger = tp.Patience
	var err error
	switch way {
	case "address":
		c.start(program, way, mode, hex.EncodeToString(c.worker.Address().Native()))
		c.ep, err = c.worker.Connect(ucp.FromNative(c.readAddress()), cfg)
	case "dial":
		l := c.listen("127.0.0.1:0")
		c.start(program, way, mode, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
		c.ep, err = l.Accept(tp.Context(c), cfg)
	case "listen":
		c.start(program, way, mode, "-")
		c.ep, err = c.worker.Dial(tp.Context(c), "127.0.0.1:"+c.readLine(), cfg)
	}
	require.NoError(c, err)
}

func (c *cPeer) start(program, way, mode, where string) {
	c.cmd = exec.Command(program, way, mode, where, map[bool]string{true: "rma", false: "plain"}[c.setup.UCX.RMA])
	c.cmd.Env = append(os.Environ(), "UCX_TLS="+c.transport, "UCX_MM_ERROR_HANDLING=y", "UCX_LOG_FILE=stderr", "UCX_LOG_LEVEL=error")
	c.cmd.Stderr = os.Stderr
	out, err := c.cmd.StdoutPipe()
	require.NoError(c, err)
	c.out = bufio.NewReader(out)
	c.in, err = c.cmd.StdinPipe()
	require.NoError(c, err)
	require.NoError(c, c.cmd.Start())
	c.Cleanup(func() {
		if c.cmd.ProcessState != nil {
			return
		}
		if c.Failed() {
			_ = c.cmd.Process.Kill()
		}
		require.NoError(c, c.in.Close())
		require.NoError(c, c.cmd.Wait())
	})
}

func (c *cPeer) readLine() string {
	line, err := c.out.ReadString('\n')
	require.NoError(c, err)
	return strings.TrimSpace(line)
}

func (c *cPeer) readAddress() []byte {
	address, err := hex.DecodeString(c.readLine())
	require.NoError(c, err)
	return address
}

// freeze is tp.Peer's.
func (c *cPeer) freeze() {
	require.NoError(c, second(c.in.Write([]byte{0})))
	require.Equal(c, "stopped", c.readLine())
}

func (c *cPeer) kill() {
	require.NoError(c, c.cmd.Process.Kill())
	require.ErrorContains(c, c.cmd.Wait(), "killed")
}

func TestCPeer(t *testing.T) {
	msgs := tp.Series(1<<63, 2*(len(edgeSizes)+1), append(edgeSizes, 8*mib)...)
	withCPeers(t, "echo", func(*tp.Setup) {}, func(c *cPeer, _ bool) {
		pool := c.pool()
		for _, want := range msgs {
			c.send(c.ep, want)
			m, err := pool.Recv(tp.Context(c))
			require.NoError(c, err)
			require.Equal(c, want, tp.Msg{Tag: m.Tag(), Size: len(m.Bytes())})
			require.True(c, tp.Intact(m.Tag(), m.Bytes()))
			m.Release()
		}
		require.NotEmpty(c, c.ep.Transports())
	})
}
