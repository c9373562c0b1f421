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
		ctx := metadata.NewIncomingContext(c.Context, c.call.opening.incomingMetadata())
		ctx = peer.NewContext(ctx, describe(c.call.message.From()))
		c.values = grpc.NewContextWithServerTransportStream(ctx, transportStream{c.call})
	})
	return c.values.Value(key)
}

// AfterFunc spares each context that is derived from c a goroutine.
func (c *handlerContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.Context, f)
}

// transportStream is behind grpc.Method, SetHeader, SendHeader and SetTrailer.
type transportStream struct{ *serverCall }

func (s transportStream) Method() string { return s.opening.method }

func (s transportStream) SetTrailer(md metadata.MD) error { return s.addToTrailer(md) }
