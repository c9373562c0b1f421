package grpclink_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// observer is a stats handler that passes each call's events on, once it has ended. As tracing
// does, it tags connections and calls, and a client's adds to the call's metadata.
type observer struct {
	ended chan<- string
}

type (
	connTag struct{}
	callTag struct{}
)

type observed struct {
	mu    sync.Mutex
	lines []string
}

func serverObserver() observer { return observer{channel("events")} }

func (observer) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	from, _ := peer.FromContext(ctx)
	return context.WithValue(ctx, connTag{}, fmt.Sprint(info.LocalAddr, " with ", describeAuth(from.AuthInfo)))
}

func (observer) HandleConn(context.Context, stats.ConnStats) {}

func (observer) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if info.FullMethodName == noMethod {
		return ctx
	}
	first := fmt.Sprintf("%+v on %v", *info, ctx.Value(connTag{}))
	return context.WithValue(metadata.AppendToOutgoingContext(ctx, "trace", "id"), callTag{}, &observed{lines: []string{first}})
}

func (o observer) HandleRPC(ctx context.Context, event stats.RPCStats) {
	call, tagged := ctx.Value(callTag{}).(*observed)
	if !tagged {
		return
	}
	call.mu.Lock()
	defer call.mu.Unlock()
	call.lines = append(call.lines, fmt.Sprintf("%T of client %v: %s", event, event.IsClient(), describeEvent(event)))
	_, isEnd := event.(*stats.End)
	_, isTrailer := event.(*stats.OutTrailer)
	if isEnd || isTrailer && strings.Contains(call.lines[0], "None") { // grpc-go does not end a call of an unknown method
		o.ended <- strings.Join(call.lines, "\n")
	}
}

func describeEvent(event stats.RPCStats) string {
	header := func(md metadata.MD) string {
		md = md.Copy()
		md.Delete("grpc-accept-encoding")
		md.Set("user-agent", fmt.Sprint(len(md["user-agent"])))
		return inFull(md)
	}
	switch e := event.(type) {
	case *stats.Begin:
		return fmt.Sprint(e.FailFast, e.IsClientStream, e.IsServerStream, e.IsTransparentRetryAttempt, e.BeginTime.IsZero())
	case *stats.InHeader:
		return fmt.Sprint(e.FullMethod, header(e.Header), e.LocalAddr, e.RemoteAddr == nil, e.WireLength > 0)
	case *stats.OutHeader:
		return fmt.Sprint(e.FullMethod, header(e.Header), e.RemoteAddr, e.LocalAddr == nil)
	case *stats.InPayload:
		return fmt.Sprint(brief(e.Payload.(*blob)), e.Length, e.CompressedLength, e.WireLength, e.RecvTime.IsZero())
	case *stats.OutPayload:
		return fmt.Sprint(brief(e.Payload.(*blob)), e.Length, e.CompressedLength, e.WireLength, e.SentTime.IsZero())
	case *stats.InTrailer:
		return inFull(e.Trailer)
	case *stats.OutTrailer:
		return inFull(e.Trailer)
	case *stats.End:
		return fmt.Sprint(describe(e.Error), inFull(e.Trailer), e.EndTime.After(e.BeginTime))
	}
	return ""
}

// inOneOrder is for a client's events. grpc-go tells of headers and trailers as they arrive, which
// races with the caller's own steps. This checks what holds in any case, and then moves them to the end.
func inOneOrder(p *probe, events string) string {
	lines := strings.Split(events, "\n")
	first := func(kind string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "*stats."+kind) })
	}
	if payload := first("InPayload"); payload >= 0 && p.server.path() != grpclink.HTTP2 {
		require.Less(p, first("InHeader"), payload, events)
	}
	rank := func(line string) int {
		return slices.IndexFunc([]string{"InHeader", "InTrailer", "End"}, func(kind string) bool { return strings.HasPrefix(line, "*stats."+kind) })
	}
	slices.SortStableFunc(lines, func(a, b string) int { return rank(a) - rank(b) })
	return strings.Join(lines, "\n")
}

var traced = unaryMethod("Traced", func(ctx context.Context, in *blob) (*blob, error) {
	_, _ = grpc.SetHeader(ctx, metadata.Pairs("h", "1")), grpc.SetTrailer(ctx, metadata.Pairs("t", "1"))
	if len(in.GetValue()) == 0 {
		return nil, withDetails()
	}
	return text(fmt.Sprint("tagged ", ctx.Value(callTag{}) != nil)), nil
})

var statsCases = []parityCase{{
	name: "stats-events", want: "*stats.OutPayload of client false: tagged true", setup: &Setup{Observe: true},
	client: func(p *probe) grpclink.ClientConfig {
		return grpclink.ClientConfig{StatsHandlers: []stats.Handler{observer{channel(p.Name())}}}
	},
	run: func(p *probe) {
		for _, call := range []func(){
			func() { p.callOnly(traced, text("in")) },
			func() { p.callOnly(traced, text(""), grpc.WaitForReady(true)) },
			func() { p.callOnly(echo, sized(mib)) },
			func() { p.drain(p.open(bothWays, "/test.Script/None")) },
			func() {
				s := p.open(downward, source)
				p.send(s, "2 2000")
				p.drain(s)
			},
			func() {
				s := p.open(upward, sink)
				p.send(s, "a", "b")
				require.NoError(p, second(s.CloseAndRecv()))
			},
			func() { p.drain(p.open(bothWays, refuseAtOnce)) },
		} {
			call()
			p.note("client: %s", inOneOrder(p, tp.Await(p, channel(p.Name()))))
			p.listen("events")
		}
		p.cancelAfterAnEcho()
		p.note("client: %s", inOneOrder(p, tp.Await(p, channel(p.Name()))))
		const racesWithTheCancel = "*stats.OutTrailer of client false: map[]\n"
		p.note("server: %s", strings.Replace(p.server.heard("events"), racesWithTheCancel, "", 1))

		p.callOnly(echo, text(""), grpc.PerRPCCredentials(failingTokens[0]))
		p.note("client: %s", tp.Await(p, channel(p.Name())))
	},
}}

func (p *probe) cancelAfterAnEcho() {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	s, err := openStream(ctx, p.conn, bothWays, echoStream)
	require.NoError(p, err)
	p.send(s, "a")
	_ = p.recv(s)
}

// On a busy machine a first call may not wait long enough, so this makes clients until one's has.
func TestAFirstCallWaitsForTheFastPath(t *testing.T) {
	t.Parallel()
	addr, ended := serve(t, newServer(t, grpclink.ServerConfig{})), make(chan string, 1)
	var events string
	tp.Eventually(t, tp.Patience, "a first call on the fast path", func() bool {
		conn := newClient(t, addr, grpclink.ClientConfig{StatsHandlers: []stats.Handler{observer{ended}}})
		defer conn.Close()
		path, err := pathOf(tp.Context(t), conn, echo)
		require.NoError(t, err)
		events = <-ended
		return path == fastPath()
	})
	require.Contains(t, events, "NameResolutionDelay:false")
	require.Equal(t, "Begin DelayedPickComplete OutHeader OutPayload InHeader InPayload InTrailer End",
		strings.Join(strings.Fields(regexp.MustCompile(`(?m)^\*stats\.(\w+).*|^.*`).ReplaceAllString(events, "$1")), " "))
}

// connCounter is a stats handler that counts open connections.
type connCounter struct {
	observer
	open *atomic.Int64
}

func (c connCounter) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, begins := event.(*stats.ConnBegin); begins && ctx.Value(connTag{}) != nil {
		c.open.Add(1)
	} else {
		c.open.Add(-1)
	}
}

func TestStatsHandlersSeeBothConnections(t *testing.T) {
	t.Parallel()
	var atServer, atClient atomic.Int64
	s := newServer(t, grpclink.ServerConfig{StatsHandlers: []stats.Handler{connCounter{open: &atServer}}})
	conn := newClient(t, serve(t, s), grpclink.ClientConfig{StatsHandlers: []stats.Handler{connCounter{open: &atClient}}})
	awaitPath(t, conn, fastPath())
	tp.Eventually(t, tp.Patience, "each has two", func() bool { return atServer.Load() == 2 && atClient.Load() == 2 })
	require.NoError(t, conn.Close())
	s.GracefulStop()
	require.Equal(t, []int64{0, 0}, []int64{atServer.Load(), atClient.Load()})
}
