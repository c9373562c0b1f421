package flow

// Budget is a node's memory for what peers have sent and the program has not taken, beyond
// each peer's windows. The node's lock guards it, with its accounts and reservations.
//
// What nobody reads can fill it. So it has a spare part, for messages that a reader is
// waiting for. Such a message is then counted in the main part, even past its limit.
type Budget struct {
	main, spare window
	arrived     int // of the main part: what only reading can free
	inboxes     int // what peers have in their inboxes' windows
	peak        int
}

// NewBudget takes the limits of its two parts.
func NewBudget(main, spare int) Budget {
	return Budget{main: window{limit: main}, spare: window{limit: spare}}
}

// Queued is the bytes that have arrived or been promised, now and at most.
func (b *Budget) Queued() (now, peak int) { return b.queued(), b.peak }

func (b *Budget) queued() int { return b.inboxes + b.main.used + b.spare.used }

func (b *Budget) notePeak() { b.peak = max(b.peak, b.queued()) }

// CanGrant reports whether Grant has a claim to grant. With starved, a Node.Recv is
// waiting and every inbox is empty.
func (b *Budget) CanGrant(starved bool) bool {
	return b.main.canGrant() || b.spare.canGrant() || starved && b.forInbox() != nil
}

// HasLine reports that some claim is waiting. It is a cheap test before CanGrant.
func (b *Budget) HasLine() bool { return !b.main.waiting.Empty() || !b.spare.waiting.Empty() }

// Grant grants the next claim, and gives the function that tells its owner, or nil. The
// caller runs that without the node's lock, by when the claim may have ended.
func (b *Budget) Grant(starved bool) (tell func()) {
	c := b.main.grant()
	if c == nil {
		c = b.spare.grant()
	}
	if c == nil && starved {
		if c = b.forInbox(); c != nil {
			b.moveToSpare(c)
		}
	}
	if c == nil {
		return nil
	}
	b.notePeak()
	return c.onGrant
}

// forInbox gives the claim of a message for Node.Recv, if unread mailboxes keep it out.
func (b *Budget) forInbox() *claim {
	if b.main.waiting.Empty() || b.wouldMove(&b.main) {
		return nil
	}
	for c := range b.main.waiting.All() {
		if c.inbox && b.spare.open(c.size) {
			return c
		}
	}
	return nil
}

// wouldMove reports that w's line would move once the messages that are under way had gone.
func (b *Budget) wouldMove(w *window) bool {
	return w == &b.spare || b.arrived+w.waiting.First().size <= w.limit
}

func (b *Budget) moveToSpare(c *claim) (granted bool) {
	c.leave()
	return c.hold(&b.spare, c.size)
}

// Reservation is the room for one offered message.
type Reservation struct{ claim claim }

// Reserve reports whether r is granted at once. If not, Grant will give onGrant.
func (a *Account) Reserve(r *Reservation, size int, inbox bool, onGrant func()) bool {
	r.claim = claim{onGrant: onGrant, of: a, inbox: inbox}
	granted := r.claim.hold(&a.budget.main, size)
	a.budget.notePeak()
	return granted
}

// Granted reports that r has its room.
func (r *Reservation) Granted() bool { return r.claim.granted() }

// Cancel gives the room or the place in line back.
func (r *Reservation) Cancel() { r.claim.leave() }

// TrySpare moves a waiting r to the spare part, since its reader has nothing else to return.
// It reports whether r is granted now.
func (b *Budget) TrySpare(r *Reservation) bool {
	c := &r.claim
	granted := c.window == &b.main && !c.granted() && b.moveToSpare(c)
	b.notePeak()
	return granted
}

// Fulfil ends r, whose message has arrived.
func (b *Budget) Fulfil(r *Reservation) Charge {
	r.Cancel()
	b.add(r.claim.size)
	return Charge{Budget: r.claim.size}
}

func (b *Budget) add(size int) {
	b.main.used += size
	b.arrived += size
}

// Obstructs reports that r holds room which another peer is waiting for.
func (b *Budget) Obstructs(r *Reservation) bool {
	w := r.claim.window
	if !r.Granted() || w.waiting.Empty() || w.canGrant() || !b.wouldMove(w) {
		return false
	}
	for c := range w.waiting.All() {
		if c.of != r.claim.of {
			return true
		}
	}
	return false
}
