package harness

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// stopGrace is how long an interrupted pass may take to end in good order.
const stopGrace = 2 * time.Second

// leader is the session that chooses the passes and times them.
type leader struct {
	session
	stop    context.Context
	peerUCX string
	pacer   pacer
}

// lead opens a contender in every process, calls passes and closes it again.
// When stop ends, it returns stop's cause.
func (c *Crew) lead(stop context.Context, setup Setup, passes func(*leader) error) error {
	setup.Leader = true
	l := &leader{session: session{Crew: c, setup: setup}, stop: stop}
	l.pacer.longest = min(passTime, setup.Timeout/10) + time.Duration(len(c.conns)-1)*turn
	defer context.AfterFunc(stop, func() {
		time.AfterFunc(stopGrace, func() { c.abort(context.Cause(stop)) })
	})()
	err := l.greet()
	if err == nil {
		err = passes(l)
	}
	if err == nil || errors.Is(err, context.Cause(stop)) && c.ctx.Err() == nil { // it has stopped between passes
		err = l.tell(message{Bye: true})
	}
	l.close(err)
	return cmp.Or(context.Cause(stop), err)
}

func (l *leader) greet() error {
	self, err := l.openEnd()
	if err != nil {
		return err
	}
	for seat, peer := range l.conns {
		self.Setup = l.setup
		self.Setup.Seat = seat
		if err := peer.send(message{Hello: &self}); err != nil {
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

// pass runs p at every end, and adds their tallies to sum.
func (l *leader) pass(p Pass, m *Meter, sum *tallies) error {
	if err := l.tell(message{Pass: &p}); err != nil {
		return err
	}
	p.Role = traits[p.Test].leader
	own, err := l.run(p, m)
	sum.leader.add(own)
	if err != nil {
		return err
	}
	reports, err := l.hear(func(m message) bool { return m.Report != nil })
	for _, r := range reports {
		sum.peers.add(*r.Report)
	}
	return err
}

func (l *leader) tell(m message) error {
	for _, peer := range l.conns {
		if err := peer.send(m); err != nil {
			return cmp.Or(context.Cause(l.ctx), err)
		}
	}
	return nil
}

// hear takes one answer from each peer.
func (l *leader) hear(expected func(message) bool) (answers []message, err error) {
	for _, peer := range l.conns {
		m, err := peer.recv(l.ctx, l.timeout())
		if err != nil || !expected(m) {
			return nil, cmp.Or(err, errOutOfTurn)
		}
		answers = append(answers, m)
	}
	return answers, nil
}
