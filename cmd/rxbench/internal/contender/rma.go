package contender

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// rma is ucp's puts and gets, between memory that UCX allocates at both ends, as in
// ucx_perftest. The leader starts them all. A pool carries the key and the signals.
type rma struct {
	pool
	remote *ucp.Remote
}

func openRMA(ctx context.Context, s harness.Setup) (harness.End, error) {
	s.Largest = 0 // of the messages
	r := new(rma)
	return r, r.open(ctx, s)
}

func (r *rma) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	if spec.Test.Contender() != harness.RMA {
		return harness.Tally{}, fmt.Errorf("test %s has no puts or gets", spec.Test)
	}
	p := r.newPass(spec, m)
	if err := r.share(p); err != nil {
		return p.outcome(err)
	}
	return p.outcome(m.Time(p.meet, func() error { return r.rounds(p) }))
}

// share enlarges the memory, which both ends do at the same pass, and gives the leader the new key.
func (r *rma) share(p *pass) error {
	old := r.buffer
	if err := r.reserve(p.windowBytes(), r.ucx.NewSharedBuffer); err != nil || r.buffer == old {
		return err
	}
	if p.Role == harness.Drain {
		key, err := r.ucx.Expose(r.buffer)
		if err != nil {
			return err
		}
		return r.peers[0].Send(r.ctx, kindKey, key)
	}
	t, key, err := r.next()
	if err != nil || t != kindKey {
		return cmp.Or(err, unexpected(t))
	}
	if r.remote != nil {
		if err := r.remote.Close(); err != nil {
			return err
		}
	}
	r.remote, err = r.peers[0].Remote(r.ctx, key)
	return err
}

// rounds is the loop of both ends. A validated pass moves a window in each round, so that
// the end where the bytes land can check each slot before the next round overwrites it.
func (r *rma) rounds(p *pass) (err error) {
	round := p.Count
	if p.Validate {
		round = int64(p.Window)
	}
	lands := (p.Test == harness.Get) == (p.Role == harness.Pour)
	for left := p.Count; left > 0 && err == nil; left -= round {
		n := min(round, left)
		for i := 0; p.Validate && !lands && int64(i) < n; i++ {
			p.writeNext(p.payload[p.offset(i):][:p.Size])
		}
		err = r.round(p, n)
		for i := 0; p.Validate && lands && int64(i) < n && err == nil; i++ {
			err = p.readNext(p.payload[p.offset(i):][:p.Size], p.Size)
		}
	}
	return err
}

// round ends when all bytes are in place. Where UCX needs the owner's help, its wait for the end gives that.
func (r *rma) round(p *pass, n int64) error {
	if p.Role == harness.Drain {
		return cmp.Or(p.signal(kindReady), p.expect(kindEnd))
	}
	start := r.remote.StartGet
	if p.Test == harness.PutBW {
		start = r.remote.StartPut
	}
	if err := p.expect(kindReady); err != nil {
		return err
	}
	err := p.slide(n, func(slot int) (ucp.Request, error) { return start(p.offset(slot), p.buffer, p.offset(slot), p.Size) })
	if err != nil {
		return err
	}
	p.meter.Mark()
	if err := p.peers[0].Flush(p.ctx); err != nil {
		return err
	}
	return p.signal(kindEnd)
}
