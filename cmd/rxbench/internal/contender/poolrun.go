package contender

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func (p *pool) Run(n int) error {
	if p.Test == contest.PingPong {
		return p.pingPong(n)
	}
	stream, step := p.pour, n
	if p.hub {
		stream = p.drain
	}
	if p.Backlog > 0 {
		step = p.Backlog
	}
	for ; n > 0; n -= step {
		if err := stream(min(n, step)); err != nil {
			return err
		}
	}
	return nil
}

// pingPong releases each message while the next one travels, which is when the
// C loop posts its receive.
func (p *pool) pingPong(n int) (err error) {
	var held rxpool.Message
	for range n {
		if !p.hub {
			if held, err = p.receive(); err != nil {
				return err
			}
		}
		var sending ucp.Request
		if p.Source == contest.Buffer {
			sending, err = p.peers[0].StartSend(ucp.Tag(p.Size), p.buffer, 0, p.Size)
		} else {
			err = p.peers[0].Send(p.ctx, ucp.Tag(p.Size), p.heap)
		}
		held.Release()
		if err == nil && p.Source == contest.Buffer {
			err = sending.Wait(p.ctx)
		}
		if err == nil && p.hub {
			held, err = p.receive()
		}
		if err != nil {
			return err
		}
	}
	held.Release()
	return nil
}

func (p *pool) receive() (rxpool.Message, error) {
	m, err := p.pool.Recv(p.ctx)
	if err == nil {
		err = p.count(m)
	}
	return m, err
}

func (p *pool) count(m rxpool.Message) error {
	size := len(m.Bytes())
	if ucp.Tag(size) != m.Tag() {
		return fmt.Errorf("a message of %d bytes arrived with %d", m.Tag(), size)
	}
	p.received += int64(size)
	return nil
}

// pour sends n messages once the hub says so.
func (p *pool) pour(n int) error {
	start, err := p.receive()
	if err != nil {
		return err
	}
	start.Release()
	hub := p.peers[0]
	switch p.Source {
	case contest.Buffer:
		err = p.pourBuffer(hub, n)
	case contest.Bytes:
		for ; n > 0 && err == nil; n-- {
			size := p.nextSize()
			err = hub.Send(p.ctx, ucp.Tag(size), p.heap[:size])
		}
	case contest.Batch:
		for ; n > 0 && err == nil; n -= len(p.outgoing) {
			batch := p.outgoing[:min(n, len(p.outgoing))]
			for i := range batch {
				size := p.nextSize()
				batch[i] = ucp.Outgoing{Tag: ucp.Tag(size), Data: p.heap[:size]}
			}
			_, err = hub.SendBatch(p.ctx, batch)
		}
	}
	if err == nil && p.Backlog > 0 {
		err = hub.Send(p.ctx, pileTag, nil)
	}
	return err
}

func (p *pool) pourBuffer(hub *ucp.Endpoint, n int) (err error) {
	for i := 0; i < n+len(p.window) && err == nil; i++ {
		slot := &p.window[i%len(p.window)]
		if err = slot.Wait(p.ctx); err == nil && i < n {
			size := p.nextSize()
			*slot, err = hub.StartSend(ucp.Tag(size), p.buffer, 0, size)
		}
	}
	return err
}

func (p *pool) nextSize() int {
	if p.next++; p.next == len(p.sizes) {
		p.next = 0
	}
	return p.sizes[p.next]
}

// drain starts every peer, and takes n messages for each.
func (p *pool) drain(n int) error {
	for _, peer := range p.peers {
		if err := peer.Send(p.ctx, 0, nil); err != nil {
			return err
		}
	}
	if p.Backlog > 0 {
		pile, err := p.worker.StartRecv(ucp.Exact(pileTag), p.buffer, 0, 1)
		if err != nil {
			return err
		}
		if _, err := pile.Wait(p.ctx); err != nil {
			return err
		}
	}
	for left := n * len(p.peers); left > 0; {
		taken, err := p.take()
		if err != nil {
			if p.Contender != contest.Grow || !errors.Is(err, ucp.ErrTruncated) {
				return err
			}
			taken = 1 // the pool counts the loss
		}
		left -= taken
	}
	return nil
}

func (p *pool) take() (int, error) {
	if p.Source != contest.Batch {
		m, err := p.receive()
		m.Release()
		return 1, err
	}
	n, err := p.pool.RecvBatch(p.ctx, p.incoming[:])
	for _, m := range p.incoming[:n] {
		if err == nil {
			err = p.count(m)
		}
		m.Release()
	}
	return n, err
}
