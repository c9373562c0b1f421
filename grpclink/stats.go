package grpclink

import (
	"context"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

// grpc-go tells stats handlers of calls over HTTP/2. These tell them the same of the fast path.

type side bool

const (
	clientSide side = true
	serverSide side = false
)

// beginConnEvents takes a context with the connection's peer, and gives it as the handlers have tagged it.
func beginConnEvents(ctx context.Context, handlers []stats.Handler, at side) (_ context.Context, end func()) {
	other, _ := peer.FromContext(ctx)
	for _, h := range handlers {
		ctx = h.TagConn(ctx, &stats.ConnTagInfo{RemoteAddr: other.Addr, LocalAddr: other.LocalAddr})
	}
	emit := func(event stats.ConnStats) {
		for _, h := range handlers {
			h.HandleConn(ctx, event)
		}
	}
	emit(&stats.ConnBegin{Client: bool(at)})
	return ctx, func() { emit(&stats.ConnEnd{Client: bool(at)}) }
}

// events are those of one attempt at a call. They are nil if there are no handlers, and the
// methods that each message passes then do nothing.
type events struct {
	handlers []stats.Handler
	client   bool
	ctx      context.Context // as the handlers have tagged it
	began    time.Time
}

// messagePrefix is what gRPC puts before each message. It is counted here too, so that figures agree between the paths.
const messagePrefix = 5

func newEvents(ctx context.Context, handlers []stats.Handler, at side, info stats.RPCTagInfo) *events {
	for _, h := range handlers {
		ctx = h.TagRPC(ctx, &info)
	}
	return &events{handlers: handlers, client: bool(at), ctx: ctx, began: time.Now()}
}

// newServerEvents takes a handler's context, and tells of the call's header.
func newServerEvents(ctx context.Context, handlers []stats.Handler, method string) *events {
	md, _ := metadata.FromIncomingContext(ctx)
	from, _ := peer.FromContext(ctx)
	e := newEvents(ctx, handlers, serverSide, stats.RPCTagInfo{FullMethodName: method})
	e.emit(&stats.InHeader{FullMethod: method, RemoteAddr: from.Addr, LocalAddr: from.LocalAddr, Header: md, WireLength: metadataSize(md)})
	return e
}

func (e *events) emit(event stats.RPCStats) {
	for _, h := range e.handlers {
		h.HandleRPC(e.ctx, event)
	}
}

func (e *events) sent(m any, size int) {
	if e != nil {
		e.emit(&stats.OutPayload{Client: e.client, Payload: m, Length: size, CompressedLength: size, WireLength: size + messagePrefix, SentTime: time.Now()})
	}
}

func (e *events) received(m any, size int) {
	if e != nil {
		e.emit(&stats.InPayload{Client: e.client, Payload: m, Length: size, CompressedLength: size, WireLength: size + messagePrefix, RecvTime: time.Now()})
	}
}

func (e *events) sentHeader(md metadata.MD) {
	if e != nil {
		e.emit(&stats.OutHeader{Header: md.Copy()})
	}
}

func (e *events) sentTrailer(md metadata.MD) {
	if e != nil {
		e.emit(&stats.OutTrailer{Trailer: md.Copy()})
	}
}

func (e *events) receivedHeader(from *ending, subtype string) {
	if e != nil && from.hasHeader {
		md := from.headerFor(subtype)
		e.emit(&stats.InHeader{Client: true, Header: md, WireLength: metadataSize(md)})
	}
}

func (e *events) receivedTrailer(from *ending, subtype string) {
	if e != nil {
		md := from.trailerFor(subtype)
		e.emit(&stats.InTrailer{Client: true, Trailer: md, WireLength: metadataSize(md)})
	}
}

func (e *events) end(trailer metadata.MD, err error) {
	if e != nil {
		e.emit(&stats.End{Client: e.client, BeginTime: e.began, EndTime: time.Now(), Trailer: trailer, Error: err})
	}
}
