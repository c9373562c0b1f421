package harness

import (
	"cmp"
	"context"
	"time"
)

// stopGrace is how long an interrupted pass may take to end in good order.
const stopGrace = 2 * time.Second

// leader is the session that chooses the passes and times them.
type leader struct {
	session
	stop    context.Context
	peers   []*conn // those of the crew that the setup needs
	peerUCX string
}

// lead opens a contender in every process, calls passes and closes it again.
// When stop ends, it returns stop's cause.
func (c *Crew) lead(stop context.Context, setup Setup, passes func(*leader) error) error {
	setup.Leader = true
	l := &leader{session: session{Crew: c, setup: setup}, stop: stop, peers: c.conns[:setup.Peers()]}
	defer context.AfterFunc(stop, func() {
		time.AfterFunc(stopGrace, func() { c.abort(context.Cause(stop)) })
	})()
	err := l.greet()
	if err == nil {
		err = passes(l)
	}
	if err == nil {
		err = l.bye()
	}
	l.close(err)
	return cmp.Or(context.Cause(stop), err)
}

func (l *leader) greet() error {
	self, err := l.openEnd()
	if err != nil {
		return err
	}
	for seat, peer := range l.peers {
		h := hello{identity: self, Setup: l.setup}
		h.Setup.Seat = seat
		if err := peer.send(message{Hello: &h}); err != nil {
			return err
		}
	}
	welcomes, err := l.hear(func(m message) bool { return m.Welcome != nil })
	if err != nil {
		return err
	}
	var addresses [][]byte
	for _, m := range welcomes {
		addresses, l.peerUCX = append(addresses, m.Welcome.Address), m.Welcome.UCX
	}
	return l.connect(addresses...)
}

// pass runs p at every end. The leader's tally is valid even after an error.
func (l *leader) pass(p Pass, m *Meter) (t tallies, err error) {
	if err := l.tell(message{Pass: &p}); err != nil {
		return t, err
	}
	p.Role = roles[p.Test].leader
	if t.leader, err = l.run(p, m); err != nil {
		return t, err
	}
	reports, err := l.hear(func(m message) bool { return m.Report != nil })
	for _, r := range reports {
		t.addPeer(*r.Report)
	}
	return t, cmp.Or(err, t.balance())
}

// bye keeps any end from closing its endpoint before the passes are over for all.
func (l *leader) bye() error {
	if err := l.tell(message{Bye: true}); err != nil {
		return err
	}
	_, err := l.hear(func(m message) bool { return m.Bye })
	return err
}

func (l *leader) tell(m message) error {
	for _, peer := range l.peers {
		if err := peer.send(m); err != nil {
			return cmp.Or(context.Cause(l.ctx), err)
		}
	}
	return nil
}

// hear takes one answer from each peer.
func (l *leader) hear(expected func(message) bool) (answers []message, err error) {
	for _, peer := range l.peers {
		m, err := peer.recv(l.ctx, l.timeout())
		if err != nil {
			return nil, err
		}
		if !expected(m) {
			return nil, errOutOfTurn
		}
		answers = append(answers, m)
	}
	return answers, nil
}
