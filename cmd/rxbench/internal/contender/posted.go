package contender

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// posted sends a Buffer to a plain receive, which is the least that moving bytes
// between two places takes. An empty message says that the receive is posted.
type posted struct {
	ctx       context.Context
	transport harness.Transport
	ucx       *ucp.Context
	worker    *ucp.Worker
	peer      *ucp.Endpoint
	buffer    *ucp.Buffer
}

func openPosted(ctx context.Context, s harness.Setup) (_ harness.End, err error) {
	p := &posted{transport: s.Transport}
	if p.ucx, err = ucp.NewContext(UCXConfig(s)); err != nil {
		return nil, err
	}
	if p.worker, err = p.ucx.NewWorker(ucp.WorkerConfig{}); err == nil {
		p.buffer, err = p.ucx.NewBuffer(s.Largest)
	}
	if err != nil {
		return nil, errors.Join(err, p.ucx.Close())
	}
	harness.TouchPages(p.buffer.Bytes())
	p.ctx = callContext(ctx, s, p.ucx)
	return p, nil
}

func (p *posted) Address() []byte { return p.worker.Address() }

func (p *posted) Connect(addresses [][]byte) (err error) {
	if p.peer, err = p.worker.Connect(addresses[0], ucp.EndpointConfig{}); err != nil {
		return err
	}
	return p.transport.Verify(p.peer.Transports())
}

func (p *posted) Run(pass harness.Pass, m *harness.Meter) (harness.Tally, error) {
	return runCounted(pass, m, func(role harness.Role, n int64) (err error) {
		size := pass.Size
		if role == harness.Ping || role == harness.Pong {
			size = 0
		}
		for ; n > 0 && err == nil; n-- {
			if role.SendsFirst() {
				err = p.give(size)
			} else {
				err = p.fetch(size)
			}
		}
		return err
	})
}

func (p *posted) fetch(size int) error {
	receive, err := p.worker.StartRecv(ucp.Filter{}, p.buffer, 0, size)
	if err == nil {
		err = p.peer.Send(p.ctx, 0, nil)
	}
	if err != nil {
		return err
	}
	info, err := receive.Wait(p.ctx)
	if err == nil && info.Size != size {
		err = wrongSize(size, info.Size)
	}
	return err
}

func (p *posted) give(size int) error {
	signal, err := p.worker.StartRecv(ucp.Filter{}, p.buffer, 0, 0)
	if err == nil {
		_, err = signal.Wait(p.ctx)
	}
	if err != nil {
		return err
	}
	send, err := p.peer.StartSend(0, p.buffer, 0, size)
	if err != nil {
		return err
	}
	return send.Wait(p.ctx)
}

func (p *posted) Close() error { return errors.Join(p.ucx.Close(), p.buffer.Close()) }
