package grpclink_test

import (
	"context"
	"fmt"
	"math"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
)

// rawCodec sends a blob's bytes as they are, and keeps those that it is given.
type rawCodec struct{}

func (rawCodec) Name() string                  { return "raw" }
func (rawCodec) String() string                { return "raw" }
func (rawCodec) Marshal(v any) ([]byte, error) { return v.(*blob).GetValue(), nil }
func (rawCodec) Unmarshal(data []byte, v any) error {
	v.(*blob).Value = data
	return nil
}

// rawCodecV2 does the same in two pieces.
type rawCodecV2 struct{}

func (rawCodecV2) Name() string { return "Raw2" }
func (rawCodecV2) Marshal(v any) (mem.BufferSlice, error) {
	data := v.(*blob).GetValue()
	return mem.BufferSlice{mem.Copy(data[:len(data)/2], mem.DefaultBufferPool()), mem.SliceBuffer(data[len(data)/2:])}, nil
}
func (rawCodecV2) Unmarshal(data mem.BufferSlice, v any) error {
	v.(*blob).Value = data.MaterializeToBuffer(mem.DefaultBufferPool()).ReadOnlyData()
	return nil
}

func init() {
	encoding.RegisterCodec(rawCodec{})
	encoding.RegisterCodecV2(rawCodecV2{})
}

// label is an option for interceptors.
type label struct {
	grpc.EmptyCallOption
	text string
}

// serverInterceptors add to the trailer, and the inner ones refuse a call with "deny" in its metadata.
func serverInterceptors() (unary []grpc.UnaryServerInterceptor, stream []grpc.StreamServerInterceptor) {
	for _, name := range []string{"outer", "middle", "inner"} {
		around := func(ctx context.Context, about any, next func() error) error {
			_ = grpc.SetTrailer(ctx, metadata.Pairs("trace", fmt.Sprint(name, " ", about)))
			if name == "inner" && metadata.ValueFromIncomingContext(ctx, "deny") != nil {
				return status.Error(codes.PermissionDenied, "!denied")
			}
			err := next()
			_ = grpc.SetTrailer(ctx, metadata.Pairs("trace", fmt.Sprint(name, " ", status.Code(err))))
			return err
		}
		unary = append(unary, func(ctx context.Context, in any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (out any, err error) {
			err = around(ctx, info.FullMethod, func() (err error) {
				out, err = next(ctx, text(name+" "+brief(in.(*blob))))
				return err
			})
			return out, err
		})
		stream = append(stream, func(service any, s grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return around(s.Context(), *info, func() error { return next(service, s) })
		})
	}
	return unary, stream
}

func clientInterceptors(p *probe) (cfg grpclink.ClientConfig) {
	cfg.CallOptions = []grpc.CallOption{label{text: "default"}}
	for _, name := range []string{"outer", "inner"} {
		enter := func(ctx context.Context, method string, cc *grpc.ClientConn, options []grpc.CallOption) context.Context {
			p.note("%s: %s at %s with %s of %d", name, method, cc.Target(), options[0].(label).text, len(options))
			return metadata.AppendToOutgoingContext(ctx, "via", name)
		}
		cfg.UnaryInterceptors = append(cfg.UnaryInterceptors,
			func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
				err := next(enter(ctx, method, cc, options), method, in, out, cc, options...)
				p.note("%s: %s", name, describe(err))
				return err
			})
		cfg.StreamInterceptors = append(cfg.StreamInterceptors,
			func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				return next(enter(ctx, method, cc, options), desc, cc, method, options...)
			})
	}
	return cfg
}

// eachKind sends in as a unary call and as a stream's one message.
func (p *probe) eachKind(method string, in *blob, options ...grpc.CallOption) {
	p.callOnly(method, in, options...)
	s, err := openStream(p.ctx, p.conn, downward, method, options...)
	if err == nil {
		err = s.Send(in)
	}
	if err != nil {
		p.note("stream: %s", describe(err))
		return
	}
	_ = p.recv(s)
}

var optionCases = []parityCase{
	{name: "default-limits", want: "larger than max (4194309 vs. 4194304)", run: func(p *probe) {
		p.call(echo, sized(4*mib-5))
		p.call(echo, sized(4*mib))
		p.eachKind(source, text(fmt.Sprint(1, 4*mib)))
	}},
	{name: "limits-of-a-call", want: "trying to send message larger than max (102 vs. 101)", run: func(p *probe) {
		for _, limit := range []int{102, 101} {
			p.eachKind(echoStream, sized(100), grpc.MaxCallSendMsgSize(limit))
			p.eachKind(echoStream, sized(100), grpc.MaxCallRecvMsgSize(limit))
		}
		p.eachKind(source, text(fmt.Sprint(1, 5*mib)), grpc.MaxCallRecvMsgSize(math.MaxInt))
	}},
	{name: "limits-of-a-server", want: "trying to send message larger than max (2003 vs. 2002)", setup: &Setup{MaxRecv: 3003, MaxSend: 2002}, run: func(p *probe) {
		for _, size := range []int{1999, 2000, 3000, 3001} {
			p.call(echo, sized(size))
			p.eachKind(echoStream, sized(size))
		}
		p.note("%v", status.Code(p.conn.Invoke(p.ctx, echo, sized(4*mib), new(blob))))
	}},
	{name: "codecs", want: `"content-type":["application/grpc+raw2"]`, run: func(p *probe) {
		for _, option := range []grpc.CallOption{grpc.CallContentSubtype("RAW"), grpc.ForceCodec(rawCodec{}), grpc.ForceCodecV2(rawCodecV2{})} {
			p.call(inspect, text("in"), option)
			p.eachKind(echoStream, sized(100*kib), option)
		}
		p.call(echo, text("\x0a\x02in"), grpc.CallCustomCodec(rawCodec{})) //nolint:staticcheck // programs still use it
	}},
	{name: "other-options", want: "OK [in]", run: func(p *probe) {
		p.eachKind(echo, text("in"), grpc.StaticMethod(), grpc.MaxRetryRPCBufferSize(0), &label{}, grpc.EmptyCallOption{}, grpc.UseCompressor("identity"))
	}},
	{name: "compressors", want: "OK [1048576 bytes]", http2: true, run: func(p *probe) {
		for _, option := range []grpc.CallOption{grpc.UseCompressor(gzip.Name), grpc.UseCompressor("none"), experimental.AcceptCompressors(gzip.Name)} {
			p.eachKind(echo, sized(mib), option)
		}
	}},
	{name: "unknown-codec", want: "Internal", http2: true, run: func(p *probe) { p.eachKind(echo, text(""), grpc.CallContentSubtype("none")) }},
	{name: "options-that-report", want: "finished: PermissionDenied", run: func(p *probe) {
		var header, trailer metadata.MD
		var from peer.Peer
		options := []grpc.CallOption{
			grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from), grpc.OnFinish(func(err error) { p.note("finished: %s", describe(err)) }),
		}
		for _, method := range []string{report, refuseAtOnce} {
			p.callOnly(method, text("in"), options...)
			p.noteMetadata(header, trailer)
			header, trailer, from = nil, nil, peer.Peer{}
			s := p.open(downward, method, options...)
			p.send(s, "in")
			p.drain(s)
			p.noteMetadata(header, trailer)
			p.note("from %v", from.Addr)
		}
	}},
	{name: "server-interceptors", want: "[inner middle outer in]", setup: &Setup{Intercept: true}, run: func(p *probe) {
		for range 2 {
			p.call(echo, text("in"))
			s := p.open(downward, source)
			p.send(s, "1 2000")
			p.drain(s)
			p.ctx = metadata.AppendToOutgoingContext(p.ctx, "deny", "")
		}
	}},
	{name: "client-interceptors", want: `"via":["outer" "inner"]`, client: clientInterceptors, run: func(p *probe) {
		p.eachKind(inspect, text(""), label{})
		p.callOnly(refuseAtOnce, text(""))
		require.Contains(p, p.lines, "outer: /test.Script/Inspect at "+p.server.Address+" with default of 3")
	}},
}
