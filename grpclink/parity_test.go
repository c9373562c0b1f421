package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// parityCase is one row of the table that both grpc-go and grpclink run.
type parityCase struct {
	name string
	// want is a part of the transcript, so that the two cannot agree on nonsense.
	want string
	run  func(*probe)
	// A case with a setup has a server of its own.
	setup  *Setup
	client func(*probe) grpclink.ClientConfig
	// http2 says that some of its calls go over HTTP/2 even where there is a fast path.
	http2 bool
}

// TestSameAsGRPCGo compares what a client and its server see: messages, codes, details, headers and
// trailers. grpc-go with itself is the standard for the other three pairs.
func TestSameAsGRPCGo(t *testing.T) {
	t.Parallel()
	for name, withTLS := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if withTLS && tp.OnRDMA() {
				t.Skip("TLS does not cover RDMA, so calls differ on purpose: see TestTokensStayOffRDMA")
			}
			var shared []server
			for _, pair := range pairs(withTLS) {
				shared = append(shared, startServer(t, pair))
			}
			for _, c := range parityCases {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					theirs := c.transcript(t, shared[0])
					require.Contains(t, theirs, c.want)
					for _, srv := range shared[1:] {
						require.Equal(t, theirs, c.transcript(t, srv), srv.name())
					}
				})
			}
		})
	}
}

func (c parityCase) transcript(t *testing.T, srv server) string {
	if c.setup != nil {
		setup := *c.setup
		setup.Transport, setup.Client, setup.TLS = srv.Transport, srv.Client, srv.TLS
		if setup.Network == "unix" {
			setup.Address = socketPath(t)
		}
		srv = startServer(t, setup)
	}
	p := &probe{T: t, ctx: tp.Context(t), server: srv}
	var cfg grpclink.ClientConfig
	if c.client != nil {
		cfg = c.client(p)
	}
	var overHTTP2 atomic.Bool
	cfg.CallOptions = append(cfg.CallOptions, grpclink.OnPath(func(path grpclink.Path) {
		if path == grpclink.HTTP2 {
			overHTTP2.Store(true)
		}
	}))
	p.conn = srv.dial(t, cfg)
	awaitPath(t, p.conn, srv.path())
	p.lines = nil
	overHTTP2.Store(false)
	c.run(p)
	if srv.path() != grpclink.HTTP2 && !c.http2 {
		require.False(t, overHTTP2.Load(), "a call of %s has left the fast path", srv.name())
	}
	return strings.ReplaceAll(strings.Join(p.lines, "\n"), srv.Address, "SERVER")
}

// probe is a client that writes down what it sees.
type probe struct {
	*testing.T
	ctx    context.Context
	server server
	conn   anyConn
	lines  []string
}

func (p *probe) note(format string, args ...any) {
	p.lines = append(p.lines, fmt.Sprintf(format, args...))
}

// describe has the text of an error if that is the service's, which these tests
// begin with "!", or one that programs look for.
func describe(err error) string {
	if errors.Is(err, io.EOF) {
		return "EOF"
	}
	st, isStatus := status.FromError(err)
	if !isStatus {
		return "no status: " + err.Error()
	}
	description, text := st.Code().String(), strings.TrimPrefix(st.Message(), "grpc: ") // which grpc-go has only sometimes
	for _, known := range []string{"!", "unknown ", "malformed method", "received message", "trying to send", "error while marshaling", "failed to unmarshal"} {
		if strings.HasPrefix(text, known) {
			description += fmt.Sprintf(" %q", text)
		}
	}
	for _, detail := range st.Proto().GetDetails() {
		description += fmt.Sprintf(" %s=%q", detail.GetTypeUrl(), detail.GetValue())
	}
	return description
}

func brief(m *blob) string {
	if len(m.GetValue()) > kib {
		return fmt.Sprint(len(m.GetValue()), " bytes")
	}
	return string(m.GetValue())
}

// inFull avoids the String method of later grpc-gos, which hides values.
func inFull(md map[string][]string) string { return fmt.Sprintf("%q", md) }

func (p *probe) noteMetadata(header, trailer metadata.MD) {
	p.note("header %s, nil %v", inFull(header), header == nil)
	p.note("trailer %s", inFull(trailer))
}

// call makes a unary call, and notes all about it.
func (p *probe) call(method string, in any, options ...grpc.CallOption) {
	var header, trailer metadata.MD
	p.callOnly(method, in, append(options, grpc.Header(&header), grpc.Trailer(&trailer))...)
	p.noteMetadata(header, trailer)
}

// callOnly is for calls whose header and trailer race with their failure in grpc-go.
func (p *probe) callOnly(method string, in any, options ...grpc.CallOption) {
	out := new(blob)
	err := p.conn.Invoke(p.ctx, method, in, out, options...)
	p.note("call: %s [%s]", describe(err), brief(out))
}

func (p *probe) open(kind grpc.StreamDesc, method string, options ...grpc.CallOption) clientStream {
	p.Helper()
	s, err := openStream(p.ctx, p.conn, kind, method, options...)
	require.NoError(p, err)
	return s
}

func (p *probe) send(s clientStream, messages ...string) {
	p.Helper()
	for _, m := range messages {
		require.NoError(p, s.Send(text(m)))
	}
}

func (p *probe) recv(s clientStream) error {
	m, err := s.Recv()
	p.note("recv: %s [%s]", describe(err), brief(m))
	return err
}

// drain receives to the end, and notes all about the stream.
func (p *probe) drain(s clientStream) {
	for p.recv(s) == nil { //nolint:revive // recv does the work
	}
	p.noteEnd(s)
}

func (p *probe) noteEnd(s clientStream) {
	header, err := s.Header()
	require.NoError(p, err)
	p.noteMetadata(header, s.Trailer())
}

func (p *probe) listen(name string) { p.note("server: %s", p.server.heard(name)) }
