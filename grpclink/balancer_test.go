package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	_ "google.golang.org/grpc/balancer/leastrequest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// withFleet runs f apart, with two servers that have the fast path and one that has not.
func withFleet(t *testing.T, f func(_ fleet, transport string)) {
	t.Parallel()
	if transport := tp.Transports()[0]; !tp.RanApart(t) {
		f(startFleet(t, false, transport, grpcGo, transport), transport)
	}
}

func TestTurnsAreEvenWhateverThePaths(t *testing.T) {
	withFleet(t, func(f fleet, transport string) {
		conn, _ := f.dial(t, transport, grpclink.ClientConfig{ServiceConfig: `{"LoadBalancingPolicy": "round_robin", "healthCheckConfig": {}}`})
		awaitTurns(t, conn, f.answers(transport))
		awaitTurns(t, conn, f.answers(grpcGo), grpclink.UseHTTP2())
		require.NoError(t, tp.Await(t, f[0].start("FailHealth")))
		awaitTurns(t, conn, f[1:].answers(transport))
	})
}

func TestAResolverChangesTheServersAndTheConfig(t *testing.T) {
	withFleet(t, func(f fleet, transport string) {
		conn, r := f.dial(t, transport, grpclink.ClientConfig{})
		awaitTurns(t, conn, f[:1].answers(transport))
		p := &probe{T: t, ctx: tp.Context(t), conn: conn}
		s := p.open(bothWays, echoStream)
		resolve := func(to fleet, config string) {
			state := to.state()
			state.ServiceConfig = r.CC().ParseServiceConfig(config)
			r.UpdateState(state)
		}
		resolve(f, roundRobin)
		awaitTurns(t, conn, f.answers(transport))
		resolve(f, `{"loadBalancingPolicy": "round_robin", "retryThrottling": {"maxTokens": 10, "tokenRatio": 1}}`)
		awaitTurns(t, conn, f.answers(grpcGo))
		resolve(f[2:], `{"loadBalancingConfig": [{"least_request_experimental": {"choiceCount": 3}}]}`)
		awaitTurns(t, conn, f[2:].answers(transport))

		before := len(tp.Descriptors(t, f[0].Pid()))
		p.send(s, "its server has long been dropped")
		require.NoError(t, errors.Join(second(s.Recv()), s.CloseSend(), eachReceived(s.Recv, nil)))
		tp.Eventually(t, tp.Patience, "its connection closes", func() bool { return len(tp.Descriptors(t, f[0].Pid())) < before })
	})
}

// Only the picker of an idle balancer has it connect again, so a call must not pass that one by.
func TestServerGoesBetweenItsChoiceAndTheCall(t *testing.T) {
	t.Parallel()
	srv, conn := connected(t, Setup{Transport: grpcGo, Client: tp.Transports()[0], Network: "unix", Address: socketPath(t)})
	restart := grpclink.OnPath(func(grpclink.Path) {
		require.NoError(t, tp.Await(t, srv.start("GracefulStop")))
		startServer(t, srv.Setup)
		require.True(t, clientConn(conn).WaitForStateChange(tp.Context(t), connectivity.Ready))
	})
	require.NoError(t, conn.Invoke(tp.Context(t), echo, text(""), new(blob), restart))
}

// notingPicker is a program's own. It takes its orders from a call's context, and says there what it is told.
type notingPicker struct{ only balancer.SubConn }

type picks struct {
	refusal error
	mu      sync.Mutex
	told    []string
}

type picksKey struct{}

func init() { balancer.Register(base.NewBalancerBuilder("noting", notingPicker{}, base.Config{})) }

func (notingPicker) Build(info base.PickerBuildInfo) balancer.Picker {
	for only := range info.ReadySCs {
		return notingPicker{only}
	}
	return base.NewErrPicker(balancer.ErrNoSubConnAvailable)
}

func (n notingPicker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	picks, ok := info.Ctx.Value(picksKey{}).(*picks)
	if !ok {
		return balancer.PickResult{SubConn: n.only}, nil
	}
	note := func(line string) {
		picks.mu.Lock()
		defer picks.mu.Unlock()
		picks.told = append(picks.told, line)
	}
	note("pick " + info.FullMethodName)
	done := func(end balancer.DoneInfo) {
		note(fmt.Sprint("done ", describe(end.Err), inFull(end.Trailer), end.BytesSent, end.BytesReceived))
	}
	return balancer.PickResult{SubConn: n.only, Done: done, Metadata: metadata.Pairs("from", "picker", ":authority", "localhost")}, picks.refusal
}

var ownBalancerCase = parityCase{
	name: "own-balancer", want: `pick /test.Script/Report; done OK`,
	client: func(*probe) grpclink.ClientConfig {
		return grpclink.ClientConfig{ServiceConfig: `{"loadBalancingPolicy": "noting"}`}
	},
	run: func(p *probe) {
		ctx := p.ctx
		try := func(refusal error, call func()) {
			picks := &picks{refusal: refusal}
			p.ctx = context.WithValue(ctx, picksKey{}, picks)
			call()
			p.note("%s", strings.Join(picks.told, "; "))
		}
		// Each reads its request before it answers: of a call that ends sooner, grpc-go 1.85 may tell the balancer OK.
		for _, method := range []string{inspect, thirdTime, report} {
			try(nil, func() { p.callOnly(method, text("in")) })
			try(nil, func() {
				s := p.open(downward, method)
				p.send(s, "in")
				p.drain(s)
			})
		}
		for _, refusal := range []error{errors.New("!down"), status.Error(codes.ResourceExhausted, "!dropped"), status.Error(codes.NotFound, "no")} {
			try(refusal, func() { p.callOnly(echo, text("")) })
		}
		try(status.Error(codes.Unavailable, "!dropped"), func() { p.callOnly(echo, text(""), grpc.WaitForReady(true)) })
	},
}
