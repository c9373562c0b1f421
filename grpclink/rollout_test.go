package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

const roundRobin = `{"loadBalancingConfig": [{"no_such_policy": {}}, {"round_robin": {}}]}`

// answerer says which process has served a call, and on which path.
var answerer = unaryMethod("Answerer", func(ctx context.Context, _ *blob) (*blob, error) {
	handled.Add(1)
	return text(fmt.Sprint(os.Getpid(), " ", grpclink.PathFromContext(ctx))), nil
})

// fleet is servers of one service, each in a process of its own.
type fleet []server

func startFleet(t *testing.T, withTLS bool, transports ...string) (f fleet) {
	for _, transport := range transports {
		f = append(f, startServer(t, Setup{Transport: transport, TLS: withTLS, Address: tp.ClosedAddress(t)}))
	}
	return f
}

func (f fleet) state() (state resolver.State) {
	for _, srv := range f {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: srv.Address})
	}
	return state
}

// dial gives a client of that kind, and its resolver.
func (f fleet) dial(t *testing.T, kind string, cfg grpclink.ClientConfig) (anyConn, *manual.Resolver) {
	r := manual.NewBuilderWithScheme("fleet")
	r.InitialState(f.state())
	cfg.Resolvers = []resolver.Builder{r}
	return Setup{Client: kind, TLS: f[0].TLS}.dialTarget(t, "fleet:///localhost", cfg), r
}

// answers are those that a client of that kind is to get, one from each server.
func (f fleet) answers(kind string) (all []string) {
	for _, srv := range f {
		srv.Client = kind
		all = append(all, fmt.Sprint(srv.Pid(), " ", srv.path()))
	}
	return all
}

// tally counts the answers to n calls, or their codes.
func tally(t *testing.T, conn anyConn, n int, options ...grpc.CallOption) map[string]int {
	counts := map[string]int{}
	for range n {
		answer := new(blob)
		if err := conn.Invoke(tp.Context(t), answerer, text(""), answer, options...); err != nil {
			answer = text(status.Code(err).String())
		}
		counts[string(answer.GetValue())]++
	}
	return counts
}

func evenly(answers []string, each int) map[string]int {
	counts := map[string]int{}
	for _, answer := range answers {
		counts[answer] = each
	}
	return counts
}

// awaitTurns waits until just these take turns. A later count may be off by one, since each new
// picker begins at random, as when a dead server is dialled again.
func awaitTurns(t *testing.T, conn anyConn, answers []string, options ...grpc.CallOption) {
	t.Helper()
	n := len(answers)
	tp.Eventually(t, tp.Patience, fmt.Sprint(answers, " take turns"), func() bool {
		return maps.Equal(tally(t, conn, 10*n, options...), evenly(answers, 10))
	})
	require.ElementsMatch(t, answers, slices.Collect(maps.Keys(tally(t, conn, 20*n, options...))))
}

// load keeps calls and streams going, none of which waits for a server or may fail.
type load struct {
	made    atomic.Int64
	seen    sync.Map // the answers
	stop    atomic.Bool
	results []<-chan error
}

func startLoad(t *testing.T, conn anyConn) *load {
	l := new(load)
	t.Cleanup(func() { l.stop.Store(true) })
	for _, size := range []int{8, 100 * kib} {
		l.results = append(l.results, later(func() (err error) {
			for err == nil && !l.stop.Load() {
				ctx, cancel := context.WithTimeout(context.Background(), tp.Patience)
				answer := new(blob)
				err = errors.Join(append(failures(ctx, conn, answerer, sized(size)), conn.Invoke(ctx, answerer, text(""), answer))...)
				cancel()
				l.made.Add(3)
				l.seen.Store(string(answer.GetValue()), true)
			}
			return err
		}))
	}
	return l
}

func (l *load) await(t *testing.T, answers []string) {
	t.Helper()
	for _, answer := range answers {
		tp.Eventually(t, tp.Patience, "an answer of "+answer, func() bool {
			for _, result := range l.results {
				if len(result) > 0 {
					require.NoError(t, <-result)
				}
			}
			_, seen := l.seen.Load(answer)
			return seen
		})
	}
}

func TestRollingUpgradeAndBackFailsNoCall(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	all := tp.Transports()
	for _, ours := range []Setup{{Transport: all[0]}, {Transport: all[len(all)-1], TLS: true}} {
		t.Run(ours.name(), func(t *testing.T) {
			t.Parallel()
			if !tp.RanApart(t) {
				rollOutAndBack(t, ours)
			}
		})
	}
}

func rollOutAndBack(t *testing.T, ours Setup) {
	f := startFleet(t, ours.TLS, grpcGo, grpcGo, grpcGo)
	loads := map[string]*load{}
	for _, kind := range []string{grpcGo, ours.Transport} {
		conn, _ := f.dial(t, kind, grpclink.ClientConfig{ServiceConfig: roundRobin})
		loads[kind] = startLoad(t, conn)
	}
	awaitAll := func() {
		for kind, l := range loads {
			l.await(t, f.answers(kind))
		}
	}
	var made, ran int64
	retire := func(srv server) {
		require.NoError(t, tp.Await(t, srv.start("GracefulStop")))
		ran += tp.Call[int64](srv.Process, "Handled", true)
		srv.Reap()
	}
	for range tp.Scaled(1, 10) {
		for _, next := range []string{ours.Transport, grpcGo} {
			for i, srv := range f {
				awaitAll()
				retire(srv)
				srv.Transport = next
				f[i] = startServer(t, srv.Setup)
			}
		}
	}
	awaitAll()
	for _, l := range loads {
		l.stop.Store(true)
		for _, result := range l.results {
			require.NoError(t, tp.Await(t, result))
		}
		made += l.made.Load()
	}
	for _, srv := range f {
		retire(srv)
	}
	require.Equal(t, made, ran, "each call has run once")
}

func TestRoundRobinOutlivesAKilledServer(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		f := startFleet(t, false, transport, transport, transport)
		conn, _ := f.dial(t, transport, grpclink.ClientConfig{ServiceConfig: roundRobin})
		awaitTurns(t, conn, f.answers(transport))

		f[0].Reap()
		// As with grpc-go, a call fails if it is sent before the death shows.
		require.LessOrEqual(t, tally(t, conn, 30)[codes.Unavailable.String()], 1)
		awaitTurns(t, conn, f[1:].answers(transport))

		f[0] = startServer(t, f[0].Setup)
		awaitTurns(t, conn, f.answers(transport))
	})
}

func TestStockHealthClientOnTheSamePort(t *testing.T) {
	t.Parallel()
	for _, withTLS := range []bool{false, true} {
		srv, fast := connected(t, Setup{Transport: tp.Transports()[0], TLS: withTLS})
		stock := srv.Setup
		stock.Client = grpcGo
		watch, err := healthpb.NewHealthClient(stock.dial(t, grpclink.ClientConfig{}).(*grpc.ClientConn)).Watch(tp.Context(t), &healthpb.HealthCheckRequest{})
		require.NoError(t, err)
		for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
			got, err := watch.Recv()
			require.NoError(t, err)
			require.Equal(t, want, got.GetStatus())
			require.NoError(t, tp.Await(t, srv.start("FailHealth")))
		}
		awaitPath(t, fast, srv.path())
	}
}
