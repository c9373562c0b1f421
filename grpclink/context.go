package grpclink

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// handlerContext is link's context for the call, with grpc-go's values. Many handlers
// ask for none, so these, which take a dozen allocations, are made on demand.
type handlerContext struct {
	context.Context
	call   *serverCall
	once   sync.Once
	values context.Context
}

func (c *handlerContext) Value(key any) any {
	c.once.Do(func() {
		from := c.call.message.From()
		client, path := from.Identity().(*fastClient), Path(from.Route())
		described := *client.peer
		described.AuthInfo = authInfoOn(path, described.AuthInfo)
		ctx := context.WithValue(withValuesOf{c.Context, client.values}, pathKey{}, path)
		ctx = metadata.NewIncomingContext(ctx, c.call.opening.incomingMetadata())
		ctx = peer.NewContext(ctx, &described)
		c.values = grpc.NewContextWithServerTransportStream(ctx, transportStream{c.call})
	})
	return c.values.Value(key)
}

// AfterFunc spares each context that is derived from c a goroutine.
func (c *handlerContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.Context, f)
}

// transportStream is behind grpc.Method, SetHeader, SendHeader and SetTrailer, which check no metadata.
type transportStream struct{ *serverCall }

func (s transportStream) Method() string { return s.opening.method }

func (s transportStream) SetTrailer(md metadata.MD) error { return s.addToTrailer(md) }

func (s transportStream) SetHeader(md metadata.MD) error { return s.setHeader(md) }

func (s transportStream) SendHeader(md metadata.MD) error { return s.sendHeaderWith(md) }

// withValuesOf is a context that has another's values behind its own.
type withValuesOf struct {
	context.Context
	other context.Context
}

func (c withValuesOf) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.other.Value(key)
}
