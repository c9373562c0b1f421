package grpclink

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/link"
)

// clientCall is what a client's unary calls and streams share.
type clientCall struct {
	conn    *Conn
	method  string
	options []grpc.CallOption
	settings
	metadata metadata.MD
	peer     *link.Peer // of the latest attempt
}

var errClosed = grpc.ErrClientConnClosing //nolint:staticcheck // programs still compare with it

func (c *clientCall) prepare(ctx context.Context) error {
	c.settings = c.conn.defaults
	if err := c.apply(c.options); err != nil {
		return err
	}
	if c.credentials != nil && c.credentials.RequireTransportSecurity() {
		return status.Error(codes.Unauthenticated, "grpclink: the call's credentials require transport security, "+
			"and some of link's routes are not encrypted: use others, or grpc-go")
	}
	c.metadata, _ = metadata.FromOutgoingContext(ctx)
	return checkMetadata(c.metadata)
}

// attempt runs try on the connection, and on the next one for as long as no
// server can have seen the call. try's errors are link's; the result is a status.
// It takes the failure on the connection before, if there has been one.
func (c *clientCall) attempt(ctx context.Context, o opening, failure error, try func(opening) error) error {
	for {
		p, err := c.connect(ctx)
		if err != nil {
			return err
		}
		if p == c.peer { // it lives, so the cause was another
			return c.failure(ctx, failure)
		}
		c.peer = p
		o.method, o.subtype, o.authority = c.method, c.subtype, c.authority
		o.maxResponse = c.maxRecv
		if o.metadata, err = c.withCredentials(ctx); err != nil {
			return err
		}
		failure = try(o)
		if failure == nil {
			return nil
		}
		if !errors.Is(failure, link.ErrNotProcessed) {
			return c.failure(ctx, failure)
		}
	}
}

func (c *clientCall) connect(ctx context.Context) (*link.Peer, error) {
	p, err := c.conn.client.TryPeer(ctx)
	cause := err
	for err != nil && c.waitForReady && c.interruption(ctx) == nil {
		cause = err
		p, err = c.conn.client.Peer(ctx) // link pauses between its dials
	}
	if err == nil {
		return p, nil
	}
	switch over := c.interruption(ctx); {
	case over == nil:
		return nil, status.Errorf(codes.Unavailable, "grpclink: no connection to a grpclink server: %v", cause)
	case errors.Is(over, errClosed):
		return nil, over
	default:
		return nil, status.Errorf(status.Code(over), "grpclink: the call ended before it had a connection: %v", cause)
	}
}

// interruption is the status of a call that this side has ended, or nil.
func (c *clientCall) interruption(ctx context.Context) error {
	if c.conn.life.Err() != nil {
		return errClosed
	}
	return contextStatus(ctx)
}

func (c *clientCall) failure(ctx context.Context, linkErr error) error {
	if err := c.interruption(ctx); err != nil {
		return err
	}
	return linkStatus(ctx, linkErr)
}

func (c *clientCall) withCredentials(ctx context.Context) (metadata.MD, error) {
	if c.credentials == nil {
		return c.metadata, nil
	}
	service := c.method[:max(strings.LastIndex(c.method, "/"), 0)]
	ctx = credentials.NewContextWithRequestInfo(ctx, credentials.RequestInfo{Method: c.method, AuthInfo: authInfo(c.peer)})
	entries, err := c.credentials.GetRequestMetadata(ctx, "https://"+strings.TrimSuffix(c.authority, ":443")+service)
	if err != nil {
		return nil, credentialsStatus(err)
	}
	md := metadata.New(entries)
	return metadata.Join(md, c.metadata), checkMetadata(md)
}

// credentialsStatus keeps a code unless callers would take it for the service's own.
func credentialsStatus(err error) error {
	st, isStatus := status.FromError(err)
	switch st.Code() {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.DataLoss:
	default:
		if isStatus {
			return err
		}
	}
	return status.Errorf(codes.Internal, "grpclink: the call's credentials failed: %v", err)
}

// outcome is what a client has heard from the server.
type outcome struct {
	ending
	ended bool // else it may have a header, and no more
}

// hear takes a header frame or the reply, and gives the message of a unary call.
func (o *outcome) hear(fr frame) (message []byte, err error) {
	switch fr.kind {
	case frameHeader:
		return nil, o.takeHeader(fr.body)
	case frameEnd:
		var last ending
		if message, err = last.parse(fr.body); err != nil {
			return nil, err
		}
		if o.hasHeader {
			last.header = o.header
		}
		o.ending, o.ended = last, true
		return message, nil
	}
	return nil, errMalformed
}

func (c *clientCall) trailer(o *outcome) metadata.MD {
	if !o.ended {
		return metadata.MD{}
	}
	return o.trailerFor(c.subtype)
}

// report serves the options that wait for the call's end.
func (c *clientCall) report(o *outcome, err error) {
	c.fillOptions(o)
	c.runOnFinish(err)
}

func (c *clientCall) fillOptions(o *outcome) {
	for _, option := range c.options {
		switch option := option.(type) {
		case grpc.HeaderCallOption:
			*option.HeaderAddr = o.headerFor(c.subtype)
		case grpc.TrailerCallOption:
			*option.TrailerAddr = c.trailer(o)
		case grpc.PeerCallOption:
			if c.peer != nil {
				*option.PeerAddr = *describe(c.peer)
			}
		}
	}
}

func (c *clientCall) runOnFinish(err error) {
	for _, option := range c.options {
		if option, ok := option.(grpc.OnFinishCallOption); ok {
			option.OnFinish(err)
		}
	}
}
