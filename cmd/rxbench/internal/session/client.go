package session

import (
	"context"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/control"
)

// stopGrace is how long an interrupted pass may take to end in good order.
const stopGrace = 2 * time.Second

// Progress is the state of the pass under way.
type Progress struct {
	Size       int
	Warmup     bool
	Iterations int64
	Limit      bench.Limit
}

// Client is the measuring end of a run.
type Client struct {
	Side
	// OnProgress, if set, is called from another goroutine during long passes.
	// What it allocates counts against the back end.
	OnProgress func(Progress)
	// OnStart is called once the connection works, OnResult after each step.
	OnStart  func(bench.Run) error
	OnResult func(bench.Result) error
}

// Run carries out plan against the server on conn, and closes conn. When stop
// ends, it reports what the current step has measured and returns stop's cause.
func (c Client) Run(stop context.Context, conn net.Conn, setup bench.Setup, plan bench.Plan) error {
	r := &clientRun{Client: c, session: newSession(control.New(conn), setup), stop: stop}
	defer context.AfterFunc(stop, func() {
		select {
		case <-time.After(stopGrace):
			r.abort(context.Cause(stop))
		case <-r.ctx.Done():
		}
	})()
	err := r.run(plan)
	r.close(err)
	if stop.Err() != nil {
		return context.Cause(stop)
	}
	return err
}

type clientRun struct {
	Client
	*session
	stop context.Context
}

func (r *clientRun) run(plan bench.Plan) error {
	info, err := r.handshake()
	if err != nil {
		return err
	}
	info.Test, info.Validate = plan.Test, plan.Validate
	if err := r.OnStart(info); err != nil {
		return err
	}
	for _, step := range plan.Steps() {
		if err := r.step(step); err != nil {
			return err
		}
	}
	// Neither end closes its endpoint before both know that the run is over.
	answer, err := r.ask(control.Message{Bye: true})
	if err == nil && !answer.Bye {
		return errOutOfTurn
	}
	return err
}

func (r *clientRun) ask(m control.Message) (control.Message, error) {
	if err := r.conn.Send(m); err != nil {
		return control.Message{}, err
	}
	return r.recv()
}

func (r *clientRun) handshake() (bench.Run, error) {
	self, err := r.open(r.Side)
	if err != nil {
		return bench.Run{}, err
	}
	answer, err := r.ask(control.Message{Hello: &control.Hello{Identity: self, Setup: r.setup}})
	if err != nil {
		return bench.Run{}, err
	}
	if answer.Welcome == nil {
		return bench.Run{}, errOutOfTurn
	}
	if err := r.connect(*answer.Welcome); err != nil {
		return bench.Run{}, err
	}
	// UCX settles on its transports only once traffic flows.
	first, once := bench.Pass{Test: bench.Latency, Window: 1}, bench.Limit{Count: 1}
	_, _, peerTransports, err := r.pass(first, once, true)
	if err != nil {
		return bench.Run{}, err
	}
	info := bench.Run{
		Mode: r.setup.Mode, Transport: r.setup.Transport,
		UCX: self.UCX, Transports: r.backend.Transports(),
		PeerUCX: answer.Welcome.UCX, PeerTransports: peerTransports,
	}
	if err := info.Transport.Verify(info.Transports); err != nil {
		return info, err
	}
	return info, info.Transport.Verify(info.PeerTransports)
}

func (r *clientRun) step(s bench.Step) (err error) {
	var warmup bench.Tallies
	if s.Warmup.Count > 0 && r.stop.Err() == nil {
		if _, warmup, _, err = r.pass(s.Pass, s.Warmup, true); err != nil {
			return err
		}
	}
	if r.stop.Err() != nil {
		return nil
	}
	meter, measured, _, err := r.pass(s.Pass, s.Measure, false)
	// An interrupted user gets the figures even if the peer no longer answers.
	if meter.Iterations() == 0 || err != nil && r.stop.Err() == nil {
		return err
	}
	result := bench.NewResult(s.Pass, meter, warmup, measured)
	result.Partial = result.Partial || err != nil
	if err := r.OnResult(result); err != nil {
		return err
	}
	return err
}

// pass runs p on both ends. The meter is valid even after an error.
func (r *clientRun) pass(p bench.Pass, limit bench.Limit, warmup bool) (m *bench.Meter, t bench.Tallies, peerTransports []string, err error) {
	m = bench.NewMeter(p.Test, limit, r.stop.Done())
	if err := r.conn.Send(control.Message{Pass: &p}); err != nil {
		return m, t, nil, err
	}
	tick := func() {
		if r.OnProgress != nil {
			r.OnProgress(Progress{Size: p.Size, Warmup: warmup, Iterations: m.Progress(), Limit: limit})
		}
	}
	t.Client, err = r.watched(m.Progress, tick, func() (bench.Tally, error) {
		return r.backend.Drive(r.ctx, p, m)
	})
	if err != nil {
		return m, t, nil, err
	}
	answer, err := r.recv()
	if err != nil {
		return m, t, nil, err
	}
	if answer.Report == nil {
		return m, t, nil, errOutOfTurn
	}
	t.Server = answer.Report.Tally
	return m, t, answer.Report.Transports, t.Balance()
}
