package grpclink_test

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
)

// forMethod gives a client whose service config has these fields for one method of the script.
func forMethod(name, fields string) func(*probe) grpclink.ClientConfig {
	return func(*probe) grpclink.ClientConfig {
		return grpclink.ClientConfig{ServiceConfig: fmt.Sprintf(`{"methodConfig": [{"name": [{"service": "test.Script", "method": %q}], %s}]}`, name, fields)}
	}
}

const retryPolicy = `"retryPolicy": {"maxAttempts": 3, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["ABORTED"]}`

var thirdTime = unaryMethod("ThirdTime", func(ctx context.Context, in *blob) (*blob, error) {
	if fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "grpc-previous-rpc-attempts")) != "[2]" {
		return nil, status.Error(codes.Aborted, "!again")
	}
	return in, nil
})

var configCases = []parityCase{
	ownBalancerCase,
	{name: "configured-timeout", want: "call: DeadlineExceeded []\nrecv: DeadlineExceeded", client: forMethod("Hold", `"timeout": "0.02s"`), run: func(p *probe) {
		p.eachKind(hold, text(p.Name()))
		p.eachKind(echo, text("has none"))
	}},
	{
		name: "configured-limits", want: "received message larger than max (102 vs. 101)",
		client: forMethod("EchoStream", `"maxRequestMessageBytes": 200, "maxResponseMessageBytes": 101`),
		run: func(p *probe) {
			for _, size := range []int{99, 100, 200} {
				p.eachKind(echoStream, sized(size), grpc.MaxCallRecvMsgSize(1000))
			}
			p.eachKind(echoStream, sized(99), grpc.MaxCallSendMsgSize(50))
		},
	},
	{name: "configured-limit-above-the-default", want: "OK [5242880 bytes]", client: forMethod("Source", `"maxResponseMessageBytes": 8000000`), run: func(p *probe) {
		p.eachKind(source, text(fmt.Sprint(1, 5*mib)))
	}},
	{name: "configured-wait", want: "call: DeadlineExceeded", setup: ownSocket, http2: true, client: forMethod("Hold", `"waitForReady": true, "timeout": "0.02s"`), run: func(p *probe) {
		p.server.Reap()
		p.awaitCode(codes.Unavailable)
		p.callOnly(hold, text(""))
		p.callOnly(echo, text(""))
	}},
	{name: "retry-policy", want: "call: OK [in]\nrecv: OK [in]", http2: true, client: forMethod("ThirdTime", retryPolicy), run: func(p *probe) {
		p.eachKind(thirdTime, text("in"))
	}},
	{name: "retry-policy-of-another-method", want: `call: Aborted "!again"`, client: forMethod("Echo", retryPolicy), run: func(p *probe) {
		p.eachKind(thirdTime, text("in"))
	}},
}
