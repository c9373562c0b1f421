package rxpool

// readiness is the state behind Ready.
type readiness struct {
	ready   chan struct{}
	watched bool
}

// Ready is for waiting on a pool in a select, without polling. The channel gets
// one value when TryRecv may have a result that no other receive is taking.
// Call Ready again for each wait.
func (p *Pool) Ready() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ready == nil {
		p.ready = make(chan struct{}, 1)
	}
	p.watched = true
	if !p.deliverable() && p.state != closed {
		p.q.Park()
	}
	if p.deliverable() || p.state == closed || p.pendingError != nil || p.lossError != nil || p.state == draining && p.idleError() != nil {
		p.signal()
	}
	return p.ready
}

func (p *Pool) signal() {
	if p.watched {
		p.watched = false
		select {
		case p.ready <- struct{}{}:
		default:
		}
	}
}

// alert makes every kind of waiter look at the pool again.
func (p *Pool) alert() {
	p.q.Receivers.WakeAll()
	p.signal()
}
