package contender

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// Up to this size, data comes with its header, and ReadInto would only copy it.
const inlineMax = 8000

// active is ucp's active messages. They have no header, as in ucx_perftest, and a
// stream needs no credits, since a full inbox holds the sender back.
type active struct {
	station
	landing *ucp.Buffer // for ReadInto
}

func openActive(ctx context.Context, s harness.Setup) (harness.End, error) {
	a := new(active)
	return a, a.open(ctx, s, UCXConfig(s), ucp.WorkerConfig{ActiveMessages: true})
}

func (a *active) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	p := &activePass{course: a.begin(spec, m), active: a}
	p.intoBuffer = a.Source == harness.Buffer || a.Source == "" && spec.Size > inlineMax
	loop, sendBytes, receiveBytes := p.ping, spec.Size, spec.Size
	switch spec.Role {
	case harness.Pong:
		loop = p.pong
	case harness.Pour:
		p.window = make([]ucp.Request, spec.Window)
		loop, sendBytes, receiveBytes = p.pour, p.windowBytes(), 0
	case harness.Drain:
		loop, sendBytes = p.drain, 0
	}
	if err := errors.Join(a.reserve(sendBytes), enlarge(&a.landing, receiveBytes, a.ucx.NewBuffer)); err != nil {
		return harness.Tally{}, err
	}
	err := m.Time(p.meet, loop)
	return a.outcome(p.tally, err)
}

func (a *active) Close() error { return errors.Join(a.station.Close(), closeBuffer(a.landing)) }

// idOf keeps a tag's kind and the last byte of its number. Active messages come
// in order, so that is enough to show a gap.
func idOf(t ucp.Tag) uint16 { return uint16(t>>56)<<8 | uint16(uint8(t)) }

func unexpectedID(got uint16, want ucp.Tag) error {
	return fmt.Errorf("an active message has id %#x, not %#x", got, idOf(want))
}

// activePass is active's state during a harness.Pass.
type activePass struct {
	course
	*active
	intoBuffer bool
	window     []ucp.Request
}

func (p *activePass) meet() error { return p.greet(p.signal, p.expect) }

func (p *activePass) signal(t ucp.Tag) error {
	return p.peers[0].SendActive(p.ctx, ucp.Active{ID: idOf(t)}, nil)
}

func (p *activePass) expect(want ucp.Tag) error {
	msg, err := p.worker.RecvActive(p.ctx)
	defer msg.Release()
	if err == nil && msg.ID() != idOf(want) {
		return unexpectedID(msg.ID(), want)
	}
	return err
}

// send starts message seq. A SendActive is finished when it returns.
func (p *activePass) send(seq int64, slot int) (ucp.Request, error) {
	label, offset := ucp.Active{ID: idOf(tagOf(kindData, seq))}, p.offset(slot)
	data := p.payload[offset : offset+p.Size]
	p.prepare(data, seq)
	if p.fromBuffer {
		return p.peers[0].StartSendActive(label, p.buffer, offset, p.Size)
	}
	return ucp.Request{}, p.peers[0].SendActive(p.ctx, label, data)
}

// await finishes sending, and returns message seq, checked, or the end of the pass
// in its place. The caller releases it, also after an error.
func (p *activePass) await(sending ucp.Request, seq int64) (msg ucp.ActiveMessage, over bool, err error) {
	if err := sending.Wait(p.ctx); err != nil {
		return msg, false, err
	}
	msg, err = p.worker.RecvActive(p.ctx)
	switch want := tagOf(kindData, seq); {
	case err != nil:
		return msg, false, err
	case msg.ID() == idOf(want):
		return msg, false, p.take(msg, seq)
	case msg.ID() == idOf(tagOf(kindEnd, seq)) && !p.Role.SendsFirst():
		return msg, true, nil
	default:
		return msg, false, unexpectedID(msg.ID(), want)
	}
}

func (p *activePass) take(msg ucp.ActiveMessage, seq int64) error {
	if p.intoBuffer {
		if err := msg.ReadInto(p.ctx, p.landing, 0); err != nil {
			return err
		}
		return p.accept(p.landing.Bytes()[:msg.Size()], seq, p.Size)
	}
	data, err := msg.Data(p.ctx)
	if err != nil {
		return err
	}
	return p.accept(data, seq, p.Size)
}

// ping reads the clock and releases while the next message travels, as a pool's does.
func (p *activePass) ping() error {
	sending, err := p.send(0, 0)
	for seq := int64(1); err == nil; seq++ {
		var reply ucp.ActiveMessage
		reply, _, err = p.await(sending, seq-1)
		if err != nil {
			reply.Release()
			return err
		}
		if p.meter.Left(seq) <= 0 {
			p.meter.Lap(1)
			reply.Release()
			return p.signal(tagOf(kindEnd, seq))
		}
		sending, err = p.send(seq, 0)
		p.meter.Lap(1)
		reply.Release()
	}
	return err
}

// pong answers each message with one of its own.
func (p *activePass) pong() error {
	var sending ucp.Request
	for seq := int64(0); ; seq++ {
		msg, over, err := p.await(sending, seq)
		if err == nil && !over {
			sending, err = p.send(seq, 0)
			p.meter.Lap(1)
		}
		msg.Release()
		if err != nil || over {
			return err
		}
	}
}

// pour ends when the receiver has everything.
func (p *activePass) pour() error {
	sent, err := p.slide(p.ctx, p.window, p.send)
	if err != nil {
		return err
	}
	return p.meter.Await(func() error {
		if err := p.signal(tagOf(kindEnd, sent)); err != nil {
			return err
		}
		return p.expect(kindDone)
	})
}

func (p *activePass) drain() error {
	for seq := int64(0); ; seq++ {
		msg, over, err := p.await(ucp.Request{}, seq)
		msg.Release()
		if err != nil {
			return err
		}
		if over {
			return p.signal(kindDone)
		}
		p.meter.Lap(1)
	}
}
