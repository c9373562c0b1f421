package link

import (
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// arrival is a message that a peer has offered. It waits for its part of the budget, is
// pulled into a block of its own, and joins its queue when its sender commits it. A reply
// needs no budget, since its caller is waiting to take it. The peer's lock guards it.
type arrival struct {
	peer     *Peer
	header   wire.Header // zero while it is spare
	number   uint32
	size     int
	room     flow.Reservation // the node's lock guards this
	memory   carrier.Memory   // has a block once the pulling has begun
	transfer bulk.Transfer
	onGrant  func()
}

// arrivals has one at a time for the inbox, for each mailbox and for each call's reply.
type arrivals struct {
	byRoute map[wire.Header]*arrival
	spares  line.Spares[arrival]
}

// inboxRoute stands for all the headers of the messages and calls that go to the inbox.
var inboxRoute = wire.Message.With(0)

func routeOf(h wire.Header) wire.Header {
	if h.Kind() == wire.Message || h.Kind().IsCall() {
		return inboxRoute
	}
	return h
}

var errBadOffer = wire.Violation("an offer out of turn or range")

// hear takes an Offer, Commit or Withdraw frame.
func (all *arrivals) hear(p *Peer, frame wire.Header, payload []byte) error {
	h := wire.Header(wire.Word(payload, 0))
	a := all.byRoute[routeOf(h)]
	switch {
	case frame.Kind() == wire.Offer && a == nil:
		return all.add(p, frame.Value(), payload)
	case a == nil && (frame.Kind() == wire.Withdraw || h.Kind() == wire.Reply): // it has been declined
	case a == nil && h.Kind().ForStream():
		p.drop(func(d *Drops) { d.Abandoned++ })
	case a == nil || frame.Kind() == wire.Offer || a.number != frame.Value() || a.header != h:
		return errBadOffer
	case frame.Kind() == wire.Withdraw:
		a.discard()
	default:
		return a.commit(wire.Timeout(wire.Word(payload, 1)))
	}
	return nil
}

func (all *arrivals) add(p *Peer, number uint32, payload []byte) error {
	n := p.node
	h, size, ok := wire.ParseOffer(payload, n.cfg.MaxSize)
	to := p.mailboxFor(h)
	switch {
	case !ok:
		return errBadOffer
	case h.Kind().ForMailbox() && to == nil: // its sender is about to hear that, and withdraw it
		return nil
	case all.byRoute == nil:
		all.byRoute = make(map[wire.Header]*arrival)
	}
	a := all.spares.Get()
	if a.peer == nil {
		a.peer, a.onGrant, a.transfer.OnEnd = p, a.pullOnceGranted, a.pulled
	}
	a.header, a.number, a.size = h, number, size
	all.byRoute[routeOf(h)] = a
	if h.Kind() == wire.Reply {
		a.pullReply()
		return nil
	}
	n.group.Lock()
	granted := p.inbox.account.Reserve(&a.room, n.cfg.claimFor(size), routeOf(h) == inboxRoute, a.onGrant)
	n.unlockAndGrant()
	switch {
	case granted:
		a.pull()
	case h.Kind().ForMailbox(): // a reader that is waiting will try the budget's spare part
		to.arrived.WakeOne()
	default:
		p.arrived.WakeOne()
	}
	return nil
}

// trySpare pulls a waiting message into the budget's spare part, for a reader that has nothing
// else to return. The main part may be full of what nobody reads.
func (all *arrivals) trySpare(route wire.Header) {
	a := all.byRoute[route]
	if a == nil || a.memory.Block != nil {
		return
	}
	n := a.peer.node
	n.group.Lock()
	granted := n.budget.TrySpare(&a.room)
	n.unlockAndGrant()
	if granted {
		a.pull()
	}
}

// pullOnceGranted takes the peer's lock, by when the arrival may have ended or been used again.
func (a *arrival) pullOnceGranted() {
	n := a.peer.node
	defer a.peer.lock().Unlock()
	n.group.Lock()
	granted := a.room.Granted()
	n.group.Unlock()
	if granted && a.memory.Block == nil {
		a.pull()
	}
}

func (a *arrival) pullReply() {
	if c := a.peer.out.calls.Find(a.header.Value()); c != nil && !c.Of.answered {
		a.pull()
	} else {
		a.decline(nil)
	}
}

func (a *arrival) pull() {
	p := a.peer
	block, err := p.conn.carrier.NewBlock(a.size)
	if err != nil {
		a.decline(err)
		return
	}
	block.Len, a.memory.Block = a.size, block
	if a.header.Kind() != wire.Reply {
		p.watchdog.stall.Move() // its time in line was not the peer's fault
		p.watch()
	}
	p.mover.Pull(&a.transfer, a.number, &a.memory)
}

func (a *arrival) pulled(err error) {
	if err != nil && a.header != 0 {
		a.decline(err)
	}
}

// decline takes the shortage that fails the message's Send or the reply's Call, or nil for a late reply.
func (a *arrival) decline(shortage error) {
	p, h, denial := a.peer, a.header, wire.Unwanted
	if shortage != nil {
		denial = bulk.Shortage(shortage)
	}
	p.out.signal(wire.Decline.With(a.number), uint64(denial))
	a.discard()
	switch {
	case shortage == nil:
		p.drop(func(d *Drops) { d.LateReplies++ })
	case h.Kind() == wire.Reply:
		p.hearAnswer(h.Value(), Message{}, shortage)
	}
}

func (all *arrivals) declineReply(id uint32) {
	if a := all.byRoute[wire.Reply.With(id)]; a != nil {
		a.decline(nil)
	}
}

func (a *arrival) commit(timeout wire.Timeout) error {
	p, h, block := a.peer, a.header, a.memory.Block
	if block == nil || a.transfer.Running() {
		return errBadOffer
	}
	defer a.discard()
	if h.Kind() == wire.Reply {
		block.Keep(1)
		p.received.add(1, a.size)
		p.hearAnswer(h.Value(), messageIn(block, wholeBlock, p, roleReply), nil)
		return nil
	}
	b := batch{run: run{block: block, whole: h}, first: h, to: p.mailboxFor(h), count: 1, bytes: a.size}
	if h.Kind().IsCall() {
		p.noteCall(h, timeout)
		b.calls = 1
	}
	p.node.group.Lock()
	b.charge = p.node.budget.Fulfil(&a.room)
	return p.enqueue(&b)
}

// discard is the end of every arrival.
func (a *arrival) discard() {
	p, h := a.peer, a.header
	a.header = 0
	delete(p.arrivals.byRoute, routeOf(h))
	p.mover.Abort(&a.transfer, bulk.ErrUnwanted)
	if h.Kind() != wire.Reply {
		p.node.group.Lock()
		a.room.Cancel()
		p.node.unlockAndGrant()
	}
	if block := a.memory.Block; block != nil {
		block.Drop()
	}
	a.memory.Block = nil
	a.transfer.Reset()
	p.arrivals.spares.Put(a)
}

func (all *arrivals) discard(route wire.Header) {
	if a := all.byRoute[route]; a != nil {
		a.discard()
	}
}

func (all *arrivals) discardAll() {
	for _, a := range all.byRoute {
		a.discard()
	}
}
