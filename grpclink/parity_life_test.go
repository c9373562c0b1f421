package grpclink_test

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// ownSocket is for a server that goes, since a closed port may become another's.
var ownSocket = &Setup{Network: "unix"}

// busy opens a unary call and a stream, and returns once both have a handler.
func (p *probe) busy() (finishCall func(), s clientStream) {
	out := new(blob)
	called := later(func() error { return p.conn.Invoke(p.ctx, hold, text(p.Name()), out) })
	p.server.heard(p.Name())
	s = p.open(bothWays, report)
	p.send(s, p.Name()+"/stream")
	require.NoError(p, second(s.Recv()))
	return func() {
		err := tp.Await(p, called)
		p.note("held call: %s [%s]", describe(err), brief(out))
	}, s
}

func (p *probe) awaitCode(want codes.Code) {
	tp.Eventually(p, tp.Patience, want.String(), func() bool { return status.Code(p.conn.Invoke(p.ctx, echo, text(""), new(blob))) == want })
}

// restart has a call wait for the next server.
func (p *probe) restart() {
	p.awaitCode(codes.Unavailable)
	p.call(echo, text(""))
	p.note("new stream: %s", describe(second(openStream(p.ctx, p.conn, bothWays, echoStream))))
	p.note("impatient: %s", describe(p.conn.Invoke(tp.Within(p, 10*time.Millisecond), echo, text(""), new(blob), grpc.WaitForReady(true))))
	waited := later(func() error { p.call(echo, text("again"), grpc.WaitForReady(true)); return nil })
	_ = syscall.Unlink(p.server.Address) // a killed server leaves it
	startServer(p, p.server.Setup)
	require.NoError(p, tp.Await(p, waited))
	p.eachKind(echo, text("and again"))
}

var lifeCases = []parityCase{
	{name: "server-killed", want: "held call: Unavailable", setup: ownSocket, http2: true, run: func(p *probe) {
		finishCall, s := p.busy()
		p.server.Reap()
		finishCall()
		p.drain(s)
		p.restart()
	}},
	{name: "server-stopped", want: "server: context canceled", setup: ownSocket, http2: true, run: func(p *probe) {
		finishCall, s := p.busy()
		require.NoError(p, tp.Await(p, p.server.start("Stop")))
		p.listen(p.Name())
		p.listen(p.Name() + "/stream")
		finishCall()
		p.drain(s)
	}},
	{name: "graceful-stop", want: "held call: OK [released]", setup: ownSocket, http2: true, run: func(p *probe) {
		finishCall, s := p.busy()
		stopped := p.server.start("GracefulStop")
		p.restart()
		p.server.tell(p.Name() + "!")
		finishCall()
		for range 3 { // more than a window
			require.NoError(p, s.Send(sized(mib)))
			_ = p.recv(s)
		}
		require.Empty(p, stopped, "it waits for the stream")
		p.send(s, "last")
		require.NoError(p, s.CloseSend())
		require.NoError(p, tp.Await(p, stopped))
		p.drain(s)
	}},
	{name: "graceful-stop-cut-short", want: "held call: Unavailable", setup: ownSocket, http2: true, run: func(p *probe) {
		finishCall, s := p.busy()
		stopped := p.server.start("GracefulStop")
		p.awaitCode(codes.Unavailable)
		require.NoError(p, tp.Await(p, p.server.start("Stop")))
		require.NoError(p, tp.Await(p, stopped))
		finishCall()
		p.drain(s)
	}},
	{name: "client-closed", want: "held call: Canceled", http2: true, run: func(p *probe) {
		finishCall, _ := p.busy()
		finished := make(chan error, 1)
		p.open(bothWays, echoStream, grpc.OnFinish(func(err error) { finished <- err }))
		require.NoError(p, p.conn.Close())
		finishCall()
		p.note("finished: %s", describe(tp.Await(p, finished)))
		p.listen(p.Name())
		p.listen(p.Name() + "/stream")
		p.eachKind(echo, text(""))
	}},
	{name: "health", want: "SERVING OK\nUNKNOWN NotFound\nSERVING OK\nNOT_SERVING OK\nUNKNOWN Canceled", setup: &Setup{}, run: func(p *probe) {
		client := healthpb.NewHealthClient(p.conn)
		note := func(r *healthpb.HealthCheckResponse, err error) { p.note("%v %v", r.GetStatus(), status.Code(err)) }
		note(client.Check(p.ctx, &healthpb.HealthCheckRequest{}))
		note(client.Check(p.ctx, &healthpb.HealthCheckRequest{Service: "none"}))
		ctx, cancel := context.WithCancel(p.ctx)
		defer cancel()
		watch, err := client.Watch(ctx, &healthpb.HealthCheckRequest{})
		require.NoError(p, err)
		note(watch.Recv())
		require.NoError(p, tp.Await(p, p.server.start("FailHealth")))
		note(watch.Recv())
		cancel()
		note(watch.Recv())
	}},
	{name: "reflection", want: "grpc.health.v1.Health", run: func(p *probe) {
		s, err := reflectionpb.NewServerReflectionClient(p.conn).ServerReflectionInfo(p.ctx)
		require.NoError(p, err)
		require.NoError(p, s.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
		list, err := s.Recv()
		require.NoError(p, err)
		for _, service := range list.GetListServicesResponse().GetService() {
			p.note("%s", service.GetName())
		}
		slices.Sort(p.lines)
	}},
}
