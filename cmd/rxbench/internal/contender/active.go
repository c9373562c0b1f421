package contender

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// Up to this size, data comes with its header, and ReadInto would only copy it.
const inlineMax = 8000

// active carries active messages. They have no header, as in ucx_perftest, so an id stands
// for the tag. It has the kind and the number's last byte, which is enough to show a gap.
type active struct {
	station
	landing *ucp.Buffer // for ReadInto
	held    ucp.ActiveMessage
}

func openActive(ctx context.Context, s harness.Setup) (_ harness.End, err error) {
	a := new(active)
	if err := a.open(ctx, s, a); err != nil {
		return nil, err
	}
	if a.landing, err = a.ucx.NewBuffer(max(s.Largest, 1)); err != nil {
		return nil, errors.Join(err, a.station.Close())
	}
	Touched(a.landing.Bytes())
	return a, nil
}

func labelOf(t ucp.Tag) ucp.Active { return ucp.Active{ID: uint16(t>>56)<<8 | uint16(uint8(t))} }

func (a *active) send(to *ucp.Endpoint, t ucp.Tag, data []byte) error {
	return to.SendActive(a.ctx, labelOf(t), data)
}

func (a *active) start(t ucp.Tag, offset, size int) (ucp.Request, error) {
	return a.peers[0].StartSendActive(labelOf(t), a.buffer, offset, size)
}

func (a *active) next() (_ ucp.Tag, data []byte, err error) {
	a.held.Release()
	if a.held, err = a.worker.RecvActive(a.ctx); err != nil {
		return 0, nil, err
	}
	kind, number := ucp.Tag(a.held.ID()>>8)<<56, int64(uint8(a.held.ID()))
	if kind == kindData { // they come in order
		number |= a.received &^ 0xff
	}
	if a.held.Size() <= inlineMax {
		data, err = a.held.Data(a.ctx)
	} else if err = a.held.ReadInto(a.ctx, a.landing, 0); err == nil {
		data = a.landing.Bytes()[:a.held.Size()]
	}
	return tagOf(kind, number), data, err
}

func (a *active) Close() error {
	a.held.Release()
	return errors.Join(a.station.Close(), a.landing.Close())
}
