package grpclink

import (
	"context"
	"errors"
	"time"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/ucxrx/ucxrx/link"
)

var (
	errNoRequest     = status.Error(codes.Internal, "grpclink: cardinality violation: the method takes one request, and got none")
	errManyRequests  = status.Error(codes.Internal, "grpclink: cardinality violation: the method takes one request, and got more")
	errNoResponse    = status.Error(codes.Internal, "grpclink: cardinality violation: the call takes one response, and got none")
	errManyResponses = status.Error(codes.Internal, "grpclink: cardinality violation: the call takes one response, and got more")
)

// setStatus takes a handler's error. Details travel in the trailer, as in gRPC.
func (e *ending) setStatus(err error) {
	if err == nil {
		return
	}
	st := handlerStatus(err)
	e.code, e.text = st.Code(), string([]rune(st.Message())) // as valid UTF-8
	whole := st.Proto()
	if len(whole.GetDetails()) == 0 {
		return
	}
	whole.Message = e.text
	details, err := proto.Marshal(whole)
	if err != nil {
		e.code, e.text = codes.Internal, "grpclink: the details of the handler's status cannot be sent: "+err.Error()
		return
	}
	e.trailer = metadata.Join(e.trailer)
	e.trailer.Set(detailsKey, string(details))
}

// status is nil for a call that succeeded.
func (e *ending) status() error {
	if e.code == codes.OK {
		return nil
	}
	var whole spb.Status
	details := e.trailer[detailsKey]
	if len(details) == 1 && proto.Unmarshal([]byte(details[0]), &whole) == nil && codes.Code(whole.GetCode()) == e.code {
		return status.ErrorProto(&whole)
	}
	return status.Error(e.code, e.text)
}

// linkStatus turns an error that link gave under ctx into a status, and passes a status on. link's
// own timeouts are not the call's, so it asks ctx, and not err, whether the call has ended.
func linkStatus(ctx context.Context, err error) error {
	var remote *link.RemoteError
	_, isStatus := err.(interface{ GRPCStatus() *status.Status })
	switch over := contextStatus(ctx); {
	case over != nil:
		return over
	case isStatus:
		return err
	case errors.Is(err, link.ErrTooLarge):
		return status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max: "+
			"raise the receiver's MaxRecvMsgSize, or its Link.MaxSize if that is set (%v)", err)
	case errors.As(err, &remote):
		return status.Error(codes.Internal, remote.Text)
	}
	return status.Error(codes.Unavailable, "grpclink: the connection has failed or ended: "+err.Error())
}

// contextStatus is nil while ctx lasts. The peer may notice a deadline before ctx's timer does.
func contextStatus(ctx context.Context) error {
	err := ctx.Err()
	if deadline, ok := ctx.Deadline(); err == nil && ok && time.Until(deadline) <= 0 {
		err = context.DeadlineExceeded
	}
	return status.FromContextError(err).Err()
}

// withAllowedCode keeps a status from the client's own side, unless callers would take its code for the service's.
func withAllowedCode(err error, from string) error {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.DataLoss:
		return status.Errorf(codes.Internal, "grpclink: %s gave a status that only services may: %v", from, err)
	}
	return err
}

// handlerStatus is what a client is told of a handler's error.
func handlerStatus(err error) *status.Status {
	if st, ok := status.FromError(err); ok {
		return st
	}
	return status.FromContextError(err)
}
