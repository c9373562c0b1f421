package contender

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// rma is ucp's puts and gets, between memory that UCX allocates at both ends, as in
// ucx_perftest. The leader starts them all. A pool carries the key and the signals.
type rma struct {
	pool
	memory *ucp.Buffer
	key    ucp.Key // of remote
	remote *ucp.Remote
}

// openRMA is the only place that turns Config.RMA on.
func openRMA(ctx context.Context, s harness.Setup) (harness.End, error) {
	config := UCXConfig(s)
	config.RMA = true
	s.Largest = 0 // of the messages
	r := new(rma)
	return r, r.open(ctx, s, config)
}

func (r *rma) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	if spec.Test.Contender() != harness.RMA {
		return harness.Tally{}, fmt.Errorf("test %s has no puts or gets", spec.Test)
	}
	p := &rmaPass{pass: newPass(&r.pool, spec, m), end: r, puts: spec.Test == harness.PutBW}
	if err := enlarge(&r.memory, p.windowBytes(), r.ucx.NewSharedBuffer); err != nil {
		return harness.Tally{}, err
	}
	introduce, loop := r.sendKey, p.own
	if spec.Role == harness.Pour {
		p.window = make([]ucp.Request, spec.Window)
		introduce, loop = r.receiveKey, p.access
	}
	err := introduce()
	if err == nil {
		err = m.Time(p.meet, loop)
	}
	return r.outcome(p.tally, err)
}

func (r *rma) sendKey() error {
	key, err := r.ucx.Expose(r.memory)
	if err != nil {
		return err
	}
	return r.peers[0].Send(r.ctx, kindKey, key)
}

// receiveKey keeps the Remote while it can, or the warm-up's page faults would come again.
func (r *rma) receiveKey() error {
	msg, err := r.rx.Recv(r.ctx)
	defer msg.Release()
	switch {
	case err != nil:
		return err
	case msg.Tag() != kindKey:
		return unexpected(msg.Tag())
	case r.remote == nil:
	case bytes.Equal(msg.Bytes(), r.key):
		return nil
	default:
		if err := r.remote.Close(); err != nil {
			return err
		}
	}
	r.key = bytes.Clone(msg.Bytes())
	r.remote, err = r.peers[0].Remote(r.ctx, r.key)
	return err
}

// Close frees the memory last, when no worker is left to serve a late put.
func (r *rma) Close() error { return errors.Join(r.pool.Close(), closeBuffer(r.memory)) }

// rmaPass is rma's state during a harness.Pass.
type rmaPass struct {
	*pass
	end    *rma
	puts   bool
	window []ucp.Request
	told   int64 // the number in the last kindAlive
}

// access is the leader's loop. It ends when all bytes are in place.
func (p *rmaPass) access() (err error) {
	if p.Validate {
		err = p.accessInRounds()
	} else {
		_, err = p.slide(p.ctx, p.window, p.startAndTell)
	}
	if err != nil {
		return err
	}
	if err := p.meter.Await(p.flush); err != nil {
		return err
	}
	return p.signal(kindEnd)
}

func (p *rmaPass) flush() error { return p.peers[0].Flush(p.ctx) }

func (p *rmaPass) start(slot int) (ucp.Request, error) {
	at := p.offset(slot)
	if p.puts {
		return p.end.remote.StartPut(at, p.end.memory, at, p.Size)
	}
	return p.end.remote.StartGet(at, p.end.memory, at, p.Size)
}

// startAndTell gives the owner, which sees no put or get, a sign of life now and then.
// A pass with a Count is too short to need one.
func (p *rmaPass) startAndTell(_ int64, slot int) (ucp.Request, error) {
	if done := p.meter.Progress(); done != p.told && p.Count == 0 {
		p.told = done
		if err := p.signal(tagOf(kindAlive, done)); err != nil {
			return ucp.Request{}, err
		}
	}
	return p.start(slot)
}

// accessInRounds moves a window at a time, so that the end where the bytes land
// can check each slot before the next round overwrites it.
func (p *rmaPass) accessInRounds() error {
	steps := []func(n int) error{p.askOwner, p.move, p.check}
	if p.puts {
		steps = []func(n int) error{p.fill, p.move, p.askOwner}
	}
	for done := int64(0); p.meter.Left(done) > 0; {
		n := min(p.meter.Left(done), int64(p.Window))
		for _, step := range steps {
			if err := step(int(n)); err != nil {
				return err
			}
		}
		p.meter.Lap(n)
		done += n
	}
	return nil
}

func (p *rmaPass) slot(i int) []byte { return p.end.memory.Bytes()[p.offset(i):][:p.Size] }

func (p *rmaPass) fill(n int) error {
	for i := range n {
		p.prepare(p.slot(i), p.tally.Sent)
	}
	return nil
}

func (p *rmaPass) check(n int) error {
	for i := range n {
		if err := p.accept(p.slot(i), p.tally.Received, p.Size); err != nil {
			return err
		}
	}
	return nil
}

func (p *rmaPass) move(n int) (err error) {
	for i := range n {
		p.window[i], err = p.start(i)
		if err != nil {
			return err
		}
	}
	for _, request := range p.window[:n] {
		if err := request.Wait(p.ctx); err != nil {
			return err
		}
	}
	return p.flush()
}

func (p *rmaPass) askOwner(n int) error {
	if err := p.signal(tagOf(kindRound, int64(n))); err != nil {
		return err
	}
	return p.expect(kindDone)
}

// own is the peer's loop. Where UCX needs the owner's help, its wait for a signal gives that.
func (p *rmaPass) own() error {
	for {
		t, err := p.nextSignal()
		switch n := numberOf(t); {
		case err != nil || t == kindEnd:
			return err
		case kindOf(t) == kindAlive:
			p.meter.Lap(n - p.told)
			p.told = n
		case kindOf(t) == kindRound && n <= int64(p.Window):
			if err := p.serveRound(int(n)); err != nil {
				return err
			}
		default:
			return unexpected(t)
		}
	}
}

func (p *rmaPass) serveRound(n int) error {
	step := p.fill
	if p.puts {
		step = p.check
	}
	if err := step(n); err != nil {
		return err
	}
	p.meter.Lap(int64(n))
	return p.signal(kindDone)
}
