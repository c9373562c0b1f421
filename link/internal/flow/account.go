package flow

import "github.com/ucxrx/ucxrx/link/internal/wire"

// Account is what one peer has sent within the windows of its connection.
type Account struct {
	budget                *Budget
	inboxUsed, sharedUsed int // what has arrived, and has had no credit
	inbox, shared         Debt
	refill                claim // waits until the budget is within its limit
	dry                   bool
}

// Charge is what queued messages hold until they are taken.
type Charge struct{ Inbox, Budget int }

// Add joins the charge of further messages.
func (c *Charge) Add(more Charge) {
	c.Inbox += more.Inbox
	c.Budget += more.Budget
}

// Open readies a new peer's account. Grant gives onRefill when Settle has credit that it had to withhold.
func (a *Account) Open(b *Budget, onRefill func()) {
	*a = Account{budget: b, inbox: NewDebt(InboxWindow), shared: NewDebt(SharedWindow)}
	a.refill = claim{onGrant: onRefill, of: a}
}

// Close is for a peer that has ended. What it has queued is still freed as it is taken.
func (a *Account) Close() {
	a.refill.leave()
	a.inbox.step, a.shared.step = never, never
}

const never = 1 << 62

var errNoCredit = wire.Violation("more messages than its credit allows")

// Arrive counts whole messages that were sent for a mailbox or not, and that go to one or not.
// The two differ for those that crossed the news of a mailbox's opening or closing.
func (a *Account) Arrive(cost int, sentForMailbox, toMailbox bool) (c Charge, err error) {
	if sentForMailbox {
		a.sharedUsed += cost
	} else {
		a.inboxUsed += cost
	}
	switch {
	case a.inboxUsed > InboxWindow || a.sharedUsed >= SharedWindow+wire.MaxWhole+Overhead:
		return c, errNoCredit
	case sentForMailbox:
		a.shared.Add(cost)
		c.Budget = cost
	case toMailbox:
		a.inbox.Add(cost)
		c.Budget = cost
	default:
		c.Inbox = cost
	}
	a.budget.inboxes += c.Inbox
	a.budget.add(c.Budget)
	a.budget.notePeak()
	return c, nil
}

// Free is for messages that have been taken or dropped.
func (a *Account) Free(c Charge) {
	a.inbox.Add(c.Inbox)
	a.budget.inboxes -= c.Inbox
	a.budget.add(-c.Budget)
}

// Owes reports whether Settle has anything to tell the peer.
func (a *Account) Owes() bool { return a.inbox.Due() || a.shared.Due() && !a.dry }

// Credit is what a peer is to be told.
type Credit struct {
	Inbox, Shared int
	Dry           bool
}

// Settle gives what is due. The caller must send it before the next Settle.
func (a *Account) Settle() (c Credit) {
	if a.inbox.Due() {
		c.Inbox = a.inbox.Pay()
		a.inboxUsed -= c.Inbox
	}
	switch {
	case !a.shared.Due():
	case a.refill.hold(&a.budget.main, 0):
		a.refill.leave()
		c.Shared, a.dry = a.shared.Pay(), false
		a.sharedUsed -= c.Shared
	case !a.dry:
		c.Dry, a.dry = true, true
	}
	return c
}
