package oteltest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/stats"

	"github.com/ucxrx/ucxrx/grpclink"
	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

func TestSpansAreThoseOfGRPCGoOnEitherPath(t *testing.T) {
	r := newRun(t)
	conn, err := grpc.NewClient(r.addr, grpc.WithStatsHandler(r.atClient), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	want := r.spans(grpc.NewServer(grpc.StatsHandler(r.atServer)), conn, grpclink.HTTP2)
	require.Len(t, want, 2*6)
	require.Contains(t, strings.Join(want, "\n"), "server grpc.testing.TestService/UnaryCall under client: {Error test status message}")

	for path, transport := range map[grpclink.Path]string{grpclink.SharedMemory: "sm", grpclink.Socket: "tcp", grpclink.HTTP2: "sm"} {
		r, cfg := newRun(t), testlink.Config(transport, link.Config{})
		s, err := grpclink.NewServer(grpclink.ServerConfig{Link: cfg, StatsHandlers: []stats.Handler{r.atServer}})
		require.NoError(t, err)
		client := grpclink.ClientConfig{Link: cfg, StatsHandlers: []stats.Handler{r.atClient}}
		if path == grpclink.HTTP2 {
			client.CallOptions = []grpc.CallOption{grpclink.UseHTTP2()}
		}
		conn, err := grpclink.NewClient(r.addr, client)
		require.NoError(t, err)
		require.Equal(t, want, r.spans(s, conn.ClientConn(), path), path)
	}
}

// run is a client and a server that are traced together.
type run struct {
	*testing.T
	listener           net.Listener
	addr               string
	recorder           *tracetest.SpanRecorder
	atClient, atServer stats.Handler
}

func newRun(t *testing.T) run {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	recorder := tracetest.NewSpanRecorder()
	options := []otelgrpc.Option{
		otelgrpc.WithTracerProvider(sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))),
		otelgrpc.WithPropagators(propagation.TraceContext{}),
		otelgrpc.WithMessageEvents(otelgrpc.SentEvents, otelgrpc.ReceivedEvents),
	}
	return run{t, l, l.Addr().String(), recorder, otelgrpc.NewClientHandler(options...), otelgrpc.NewServerHandler(options...)}
}

type server interface {
	grpc.ServiceRegistrar
	Serve(net.Listener) error
	GracefulStop()
}

// spans makes each kind of call on a path, closes both ends, and describes what was traced.
func (r run) spans(s server, conn *grpc.ClientConn, want grpclink.Path) (lines []string) {
	testpb.RegisterTestServiceServer(s, interop.NewTestServer())
	go func() { _ = s.Serve(r.listener) }()
	ctx, client := tp.Context(r), testpb.NewTestServiceClient(conn)
	tp.Eventually(r, tp.Patience, "the path", func() bool {
		path := grpclink.HTTP2
		_ = conn.Invoke(ctx, "/nothing", new(testpb.Empty), nil, grpclink.OnPath(func(p grpclink.Path) { path = p }))
		return path == want
	})
	r.recorder.Reset()
	interop.DoLargeUnaryCall(ctx, client)
	interop.DoClientStreaming(ctx, client)
	interop.DoServerStreaming(ctx, client)
	interop.DoPingPong(ctx, client)
	interop.DoStatusCodeAndMessage(ctx, client)
	s.GracefulStop()
	require.NoError(r, conn.Close())

	kinds := map[trace.SpanID]trace.SpanKind{}
	for _, span := range r.recorder.Ended() {
		kinds[span.SpanContext().SpanID()] = span.SpanKind()
	}
	for _, span := range r.recorder.Ended() {
		line := fmt.Sprintf("%v %s under %v: %v", span.SpanKind(), span.Name(), kinds[span.Parent().SpanID()], span.Status())
		line += describe(span.Attributes())
		for _, event := range span.Events() {
			line += "; " + event.Name + describe(event.Attributes)
		}
		lines = append(lines, line)
	}
	return slices.Sorted(slices.Values(lines))
}

// describe leaves out the numbers of ports, which differ from run to run.
func describe(attributes []attribute.KeyValue) (text string) {
	for _, a := range attributes {
		text += " " + string(a.Key)
		if !strings.HasSuffix(string(a.Key), ".port") {
			text += "=" + a.Value.Emit()
		}
	}
	return text
}
