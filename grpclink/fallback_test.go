package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// logLines is a log that a test can wait for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

// requireFallback makes a new client, none of whose calls may fail, and gives the cause in its log.
func requireFallback(t *testing.T, target string) (cause string) {
	log := make(logLines, 100)
	conn := newClient(t, target, grpclink.ClientConfig{Link: link.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}})
	for !strings.Contains(cause, "calls go over HTTP/2") {
		path, err := pathOf(tp.Context(t), conn, echo)
		require.NoError(t, err)
		require.Equal(t, grpclink.HTTP2, path)
		require.NoError(t, pingPong(8)(tp.Context(t), conn, 2))
		cause = tp.Await(t, log)
	}
	return cause
}

func serveHTTP(t *testing.T, handler http.Handler) string {
	s, l := &http.Server{Handler: handler, Protocols: new(http.Protocols)}, listen(t)
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { _ = s.Close() })
	return l.Addr().String()
}

func TestServerWithoutTheFastPath(t *testing.T) {
	t.Parallel()
	require.Contains(t, requireFallback(t, startServer(t, Setup{Transport: grpcGo}).Address), "does not speak link")
}

func TestServerOfAnotherVersion(t *testing.T) {
	t.Parallel()
	setup := Setup{Transport: tp.Transports()[0], Network: "unix", Address: socketPath(t)}
	bare := startBareServer(t, setup)
	go func() {
		_ = bare.node.Handle(t.Context(), 1, func(context.Context, link.Message) error { return errors.New("not in version 99") })
	}()
	require.Contains(t, requireFallback(t, setup.Address), "not in version 99")
}

func TestBehindAProxyOfCalls(t *testing.T) {
	t.Parallel()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: startServer(t, Setup{Transport: tp.Transports()[0]}).Address})
	upstream := &http.Transport{Protocols: new(http.Protocols)}
	upstream.Protocols.SetUnencryptedHTTP2(true)
	defer upstream.CloseIdleConnections()
	proxy.Transport, proxy.FlushInterval = upstream, -1
	requireFallback(t, serveHTTP(t, proxy))
}

func TestTheEnvironmentsProxyIsNotPassedBy(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	srv := startServer(t, Setup{Transport: tp.Transports()[0]})
	proxy := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "service.invalid:1" {
			return
		}
		if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			relay(client, srv.Address)
		}
	}))
	require.NoError(t, errors.Join(os.Setenv("HTTPS_PROXY", proxy), os.Setenv("NO_PROXY", "other.invalid")))
	require.Contains(t, requireFallback(t, "passthrough:///service.invalid:1"), "addr="+proxy)
}

// relay closes client.
func relay(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// serveSockets is a TCP proxy that runs f for each client.
func serveSockets(t *testing.T, f func(net.Conn)) (addr string) {
	l := listen(t)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for socket, err := l.Accept(); err == nil; socket, err = l.Accept() {
			go f(socket)
		}
	}()
	return l.Addr().String()
}

func TestServerThatIsFarAway(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	// Each packet empties the bucket, so its answer waits 6 ms.
	tp.Shell(t, "ip link set lo mtu 1400 && tc qdisc add dev lo root tbf rate 2mbit burst 1600 mpu 1500 limit 1mb")
	require.Contains(t, requireFallback(t, startServer(t, Setup{Transport: "tcp"}).Address), "a round trip takes")
}

// The proxy says nothing to the first node, and then lets each through, as if it had chosen another server.
func TestSilentProxyFailsNoCallAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	srv := startServer(t, Setup{Transport: "tcp"})
	var swallowed atomic.Bool
	held := make(chan net.Conn, 1)
	proxy := serveSockets(t, func(socket net.Conn) {
		if conn, isNode, err := link.Sniff(socket); isNode && !swallowed.Swap(true) {
			held <- conn
		} else if err == nil {
			relay(conn, srv.Address)
		}
	})
	conn := srv.dialTarget(t, proxy, grpclink.ClientConfig{})
	path, err := pathOf(tp.Within(t, tp.Promised(time.Second/2)), conn, echo)
	require.NoError(t, err)
	require.Equal(t, grpclink.HTTP2, path)
	require.NoError(t, tp.Await(t, held).Close())
	awaitPath(t, conn, grpclink.Socket)
}

// grpc-go's default policy ends a connection at the fourth such ping.
func TestClientsKeepTheirKeepalive(t *testing.T) {
	t.Parallel()
	conn, err := net.Dial("tcp", serve(t, newServer(t, grpclink.ServerConfig{})))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(tp.Patience)))
	frames := http2.NewFramer(conn, conn)
	require.NoError(t, errors.Join(second(io.WriteString(conn, http2.ClientPreface)), frames.WriteSettings()))
	for range 5 {
		time.Sleep(600 * time.Millisecond)
		require.NoError(t, frames.WritePing(false, [8]byte{}))
		for answered := false; !answered; {
			frame, err := frames.ReadFrame()
			require.NoError(t, err)
			require.NotEqual(t, http2.FrameGoAway, frame.Header().Type)
			answered = frame.Header().Type == http2.FramePing
		}
	}
}

// childsConn is a child's, on another host.
var childsConn anyConn

func (*remote) Dial(addr string, _ *bool) (err error) {
	childsConn, err = grpclink.NewClient(addr, grpclink.ClientConfig{})
	return err
}

// Call gives the path and the code of a call.
func (*remote) Call(method string, result *string) error {
	ctx, cancel := context.WithTimeout(context.Background(), tp.Patience)
	defer cancel()
	path, err := pathOf(ctx, childsConn, method)
	*result = fmt.Sprint(path, " ", status.Code(err))
	return nil
}

// Left to itself, grpc-go would wait for the first call without end, and for the next a quarter of an hour.
func TestCutCableFailsCallsOnEitherPath(t *testing.T) {
	t.Parallel()
	for transport, path := range map[string]string{"tcp": "socket", grpcGo: "http2"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			if tp.RanWithDefaults(t) {
				return
			}
			hosts := tp.Hosts(t)
			srv, client := server{Process: tp.Spawn(t, "server", hosts[0].Enter()...)}, tp.Spawn(t, "server", hosts[1].Enter()...)
			tp.Call[bool](client, "Dial", tp.Call[string](srv.Process, "Start", Setup{Transport: transport, Defaults: true, Address: hosts[0].IP + ":0"}))
			works := func() bool { return tp.Call[string](client, "Call", echo) == path+" OK" }
			tp.Eventually(t, tp.Patience, "the path", works)
			var result string
			held := tp.Go(client, "Call", hold, &result)
			srv.heard("")
			hosts[0].PullCable(t)
			require.NoError(t, tp.Await(t, held))
			require.Equal(t, path+" Unavailable", result)
			require.Contains(t, tp.Call[string](client, "Call", echo), " Unavailable") // it may have begun on the failed path, or on none
			hosts[0].Run(t, "ip link set eth0 up")
			tp.Eventually(t, tp.Patience, "the path again", works)
		})
	}
}
