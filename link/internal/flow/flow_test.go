package flow

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// The model is a node with several peers, whose frames take any time to arrive. It plays
// link's part around the accounts, and keeps plain lists of what each queue holds.

const (
	maxSize  = 200 << 10
	maxBytes = 3 * maxSize
	tags     = 4 // the last never has a mailbox
)

type message struct {
	tag    uint32
	size   int
	charge Charge
}

// box is an inbox or a mailbox.
type box struct {
	messages []message
	limit    int
	debt     Debt
	read     bool // a reader takes whatever comes
}

// send is a goroutine in Send. It runs only when it has been woken, so a lost wake-up is a hang.
type send struct {
	message
	ticket Ticket
	awake  bool
	offer  *offer
}

type offer struct {
	header wire.Header
	room   Reservation
	open   bool // its sender has heard the grant
}

type peer struct {
	*model
	sender   *Sender
	sends    []*send
	up, down []func() // frames on their way to the node, and back
	account  Account
	inbox    box
	boxes    map[uint32]*box
	offers   []*offer
}

type model struct {
	*testing.T
	random            *rand.Rand
	budget            Budget
	peers             []*peer
	sent, taken, peak int
}

func (p *peer) tell(h wire.Header, numbers ...uint64) {
	payload := new(wire.Words).Of(numbers...)
	p.down = append(p.down, func() { require.NoError(p, p.sender.Hear(h, payload)) })
}

func (p *peer) settle() {
	credit := p.account.Settle()
	if credit.Inbox > 0 {
		p.tell(wire.InboxCredit.With(uint32(credit.Inbox)))
	}
	if credit.Shared > 0 {
		require.LessOrEqual(p, p.charged().Budget, maxBytes, "the shared window is refilled from a full budget")
		p.tell(wire.SharedCredit.With(uint32(credit.Shared)))
	}
	if credit.Dry {
		p.tell(wire.Dry.With(0))
	}
}

func (p *peer) boxOf(tag uint32) *box {
	if b := p.boxes[tag]; b != nil {
		return b
	}
	return &p.inbox
}

func (p *peer) begin(tag uint32, size int) {
	s := &send{message: message{tag: tag, size: size}, awake: true}
	if as, ok := p.sender.Take(wire.Message.With(tag), size); ok {
		p.emit(as, s.message)
		return
	}
	s.ticket.Wake = func() { s.awake = true }
	s.ticket.Issue(wire.Message.With(tag), size)
	p.sends = append(p.sends, s)
}

func (p *peer) emit(as wire.Header, m message) {
	p.sent++
	p.up = append(p.up, func() {
		b := p.boxOf(m.tag)
		var err error
		m.charge, err = p.account.Arrive(m.size+Overhead, as.Kind().ForMailbox(), b != &p.inbox)
		require.NoError(p, err, "an honest sender has passed a window")
		b.messages = append(b.messages, m)
	})
}

func (p *peer) run(s *send) {
	s.awake = false
	if s.offer != nil && p.sender.Moved(&s.ticket) {
		p.endOffer(s, nil)
	}
	switch {
	case s.offer == nil:
		p.advance(s)
	case s.offer.open:
		m, o := s.message, s.offer
		p.sent++
		p.endOffer(s, func() {
			m.charge = p.budget.Fulfil(&o.room)
			p.boxOf(m.tag).messages = append(p.boxOf(m.tag).messages, m)
		})
		p.sender.Spend(&s.ticket)
		p.finish(s)
	}
}

func (p *peer) advance(s *send) {
	switch p.sender.Advance(&s.ticket) {
	case Send:
		p.sender.Spend(&s.ticket)
		p.emit(s.ticket.As, s.message)
		p.finish(s)
	case Offer:
		o := &offer{header: s.ticket.As}
		s.offer = o
		p.up = append(p.up, func() {
			p.offers = append(p.offers, o)
			granted := func() { p.down = append(p.down, func() { o.open, s.awake = true, true }) }
			if p.account.Reserve(&o.room, s.size, !o.header.Kind().ForMailbox(), granted) {
				granted()
			}
		})
	}
}

// endOffer withdraws it, unless it is given the commit.
func (p *peer) endOffer(s *send, commit func()) {
	o := s.offer
	s.offer = nil
	p.up = append(p.up, func() {
		if commit != nil {
			commit()
		}
		o.room.Cancel()
		p.offers = slices.DeleteFunc(p.offers, func(other *offer) bool { return other == o })
	})
}

func (p *peer) finish(s *send) {
	if s.offer != nil {
		p.endOffer(s, nil)
	}
	p.sender.Return(&s.ticket)
	p.sends = slices.DeleteFunc(p.sends, func(other *send) bool { return other == s })
}

func (p *peer) take(b *box) {
	m := b.messages[0]
	b.messages = b.messages[1:]
	p.taken++
	p.account.Free(m.charge)
	if b.debt.Add(m.size + Overhead); b != &p.inbox && b.debt.Due() {
		p.tell(wire.MailboxCredit.With(0), uint64(wire.Mail.With(m.tag)), uint64(b.debt.Pay()))
	}
}

// read takes a message for each reader, or else hurries the one that it is waiting for.
func (p *peer) read() (moved bool) {
	for tag := range uint32(tags) {
		if b := p.boxOf(tag); b.read && len(b.messages) > 0 {
			p.take(b)
			moved = true
		}
	}
	for _, o := range p.offers {
		b := &p.inbox
		if o.header.Kind().ForMailbox() {
			b = p.boxes[o.header.Value()]
		}
		if b != nil && b.read && len(b.messages) == 0 && p.budget.TrySpare(&o.room) {
			o.room.claim.onGrant()
			moved = true
		}
	}
	return moved
}

func (p *peer) toggle(tag uint32) {
	if b := p.boxes[tag]; b != nil {
		for len(b.messages) > 0 {
			p.take(b)
		}
		delete(p.boxes, tag)
		p.tell(wire.Close.With(tag))
		return
	}
	limit := 1 + p.random.IntN(1<<p.random.IntN(22))
	p.boxes[tag] = &box{limit: limit, debt: NewDebt(limit), read: p.random.IntN(2) == 0}
	p.tell(wire.Open.With(tag), uint64(limit))
}

// step does one of the things that happen by themselves, and reports whether there was any to do.
func (p *peer) step(which int) bool {
	frames := []*[]func(){&p.up, &p.down}[which%2]
	switch at := slices.IndexFunc(p.sends, func(s *send) bool { return s.awake }); {
	case which < 2 && len(*frames) > 0:
		deliver := (*frames)[0]
		*frames = (*frames)[1:]
		deliver()
	case which == 2 && at >= 0:
		p.run(p.sends[at])
	case which == 3 && p.read():
	default:
		return false
	}
	return true
}

// check does what link does after each change, and compares the accounts with the model.
func (m *model) check() {
	for _, p := range m.peers {
		if p.account.Owes() {
			p.settle()
		}
	}
	for m.budget.CanGrant(false) {
		m.budget.Grant(false)()
	}
	queues := m.charged()
	held := queues.Inbox + queues.Budget
	for _, p := range m.peers {
		for _, o := range p.offers {
			if o.room.Granted() {
				held += o.room.claim.size
			}
		}
	}
	if queued, _ := m.budget.Queued(); queued != held {
		m.Fatalf("the budget has %d bytes, and the queues %d", queued, held)
	}
	m.peak = max(m.peak, held)
}

func (b *box) charged() (sum Charge) {
	for _, m := range b.messages {
		sum.Add(m.charge)
	}
	return sum
}

func (m *model) charged() (sum Charge) {
	for _, p := range m.peers {
		sum.Add(p.inbox.charged())
		for _, b := range p.boxes {
			sum.Add(b.charged())
		}
	}
	return sum
}

func (m *model) quiesce() {
	for busy := true; busy; {
		busy = false
		for i := range 4 * len(m.peers) {
			m.check()
			busy = m.peers[i/4].step(i%4) || busy
		}
	}
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), budget: NewBudget(maxBytes, maxSize)}
	for range 3 {
		p := &peer{model: m, sender: NewSender(), boxes: map[uint32]*box{}, inbox: box{read: m.random.IntN(2) == 0}}
		p.account.Open(&m.budget, p.settle)
		m.peers = append(m.peers, p)
	}
	return m
}

func (m *model) act(toggles bool) {
	p := m.peers[m.random.IntN(len(m.peers))]
	switch n := m.random.IntN(200); {
	case n < 30 && len(p.sends) < 12:
		p.begin(m.random.Uint32N(tags), m.random.IntN(maxSize>>m.random.IntN(6)))
	case n == 30 && len(p.sends) > 0: // its context ends
		p.finish(p.sends[m.random.IntN(len(p.sends))])
	case n == 31 && toggles:
		p.toggle(m.random.Uint32N(tags - 1))
	default:
		p.step(n % 4)
	}
	m.check()
}

func TestAgainstAModel(t *testing.T) {
	for seed := range uint64(200) {
		m, toggles := newModel(t, seed), seed%2 == 0
		for _, p := range m.peers {
			p.toggle(0)
			p.toggle(1)
		}
		m.quiesce()
		for range 4000 {
			m.act(toggles)
		}
		m.quiesce()
		for _, p := range m.peers {
			for _, s := range p.sends {
				require.False(t, p.boxOf(s.tag).read, "seed %d: a message waits, and so does its reader", seed)
			}
			for _, b := range p.boxes {
				require.True(t, toggles || b.charged().Budget < b.limit+maxSize+Overhead, "seed %d: a mailbox is past its window", seed)
			}
		}
		if !toggles { // each reader may have had one message from the spare part
			require.LessOrEqual(t, m.peak, maxBytes+len(m.peers)*(InboxWindow+SharedWindow+wire.MaxWhole+3*maxSize), "seed %d", seed)
		}

		for _, p := range m.peers {
			for tag := range uint32(tags) {
				p.boxOf(tag).read = true
			}
		}
		m.quiesce()
		queued, _ := m.budget.Queued()
		require.Equal(t, []int{m.sent, 0}, []int{m.taken, queued}, "seed %d: all is read, so nothing is left", seed)
		require.False(t, m.budget.HasLine(), "seed %d", seed)
		for _, p := range m.peers {
			require.Empty(t, p.sends, "seed %d", seed)
			require.Equal(t, []int{p.account.inbox.owed, p.account.shared.owed}, []int{p.sender.inbox.window.used, p.sender.shared.used},
				"seed %d: no credit is lost", seed)
		}
	}
}

func TestSenderThatIgnoresAWindowIsCaught(t *testing.T) {
	for forMailbox, want := range map[bool]int{false: InboxWindow, true: maxBytes + SharedWindow} {
		budget, taken := NewBudget(maxBytes, maxSize), 0
		var a Account
		a.Open(&budget, nil)
		for err := error(nil); err == nil; taken += 1000 {
			_, err = a.Arrive(1000, forMailbox, forMailbox)
			a.Settle()
			require.Less(t, taken, 2*want)
		}
		require.InDelta(t, want, taken, 2*wire.MaxWhole)
	}
}

func TestStall(t *testing.T) {
	var s Stall
	require.Equal(t, []time.Duration{1, 2}, []time.Duration{s.Check(1), s.Check(1)})
	require.Equal(t, []bool{false, true, false, false, false}, []bool{
		s.Starves(true, 7), s.Starves(true, 7), s.Starves(true, 8), s.Starves(false, 8), s.Starves(true, 8),
	})
	s.Move()
	require.Zero(t, s.Check(1))
}

func TestPaceCountsOnlyWhileInTheWay(t *testing.T) {
	var p Pace
	require.Equal(t, []time.Duration{0, 1, 2, 0, 1, 0}, []time.Duration{
		p.Check(1, 5, false), p.Check(1, 6, true), p.Check(1, 4+LeastPace, true), p.Check(1, 5+LeastPace, true),
		p.Check(1, 6+LeastPace, true), p.Check(1, 6+LeastPace, false),
	})
}
