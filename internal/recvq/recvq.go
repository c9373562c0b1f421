// Package recvq is the contract between ucp, which implements a receive
// queue, and rxpool, which stands on it. It is internal so that the two can
// change together without breaking their users.
//
// A slot is a buffer and the receive that fills it. The owner offers slots;
// the queue posts them and hands them back filled.
package recvq

import (
	"context"
	"io"
	"unsafe"
)

// Open makes a queue on a *ucp.Worker, and returns it locked, so that the owner
// hears nothing before it is ready. Package ucp sets it.
var Open func(worker io.Closer, cfg Config, owner Owner) (Queue, error)

// Config describes a queue.
type Config struct {
	Tag, Mask uint64
	// Sized makes the queue look at a message's size before it posts a slot:
	// see Queue.Accept and Owner.Unfit.
	Sized bool
}

// Slot names a buffer and its receive.
type Slot unsafe.Pointer

// Owner is told what happens to a queue. Its methods are called with the lock
// held, by whichever goroutine progresses the worker, and must not block.
type Owner interface {
	// Harvest takes back the slot of a receive that has ended. Seq rises in
	// match order; size is the message's, even if it did not fit. The queue
	// then wakes one Wait.
	Harvest(id int, seq, tag uint64, size int, err error)
	// Unfit says that the next message of a Sized queue fits no offered slot.
	// It is not repeated until the owner has called Accept.
	Unfit(size int)
	// Stirred says, at most about once a millisecond, that traffic has arrived.
	Stirred()
	// Shut says that the worker is closing; the owner must Close the queue.
	Shut()
}

// Queue shares its worker's lock, which every other method needs.
type Queue interface {
	Mutex() *Mutex

	// NewSlot reserves size bytes, page-aligned and committed on first touch.
	NewSlot(id, size int) (Slot, []byte, error)
	// Trim gives the pages of a slot's buffer past keep back to the system.
	// The slot must be with the owner: trimming under UCX corrupts messages.
	Trim(s Slot, keep int)
	// Free unmaps a slot that is with the owner. It works after Close too.
	Free(Slot)

	// Offer gives the queue a slot. The last one offered is posted first.
	Offer(Slot)
	// SetWindow sets how many slots are posted ahead of their messages.
	// The others are posted when a message is waiting.
	SetWindow(n int)
	// Accept sets the sizes that the offered slots of a Sized queue take.
	Accept(least, most int)
	// Withdraw takes back every slot that no message has matched, by ID.
	Withdraw(take func(id int))
	// Posted counts the slots that are with UCX and not abandoned, and gives
	// the Seq of the oldest, or math.MaxUint64.
	Posted() (n int, oldest uint64)
	// NextSeq is the Seq of the next slot to be posted.
	NextSeq() uint64
	// AbandonOldest stops counting the oldest posted slot, and returns its
	// ID. Harvest still gets it if it ever completes.
	AbandonOldest() int
	// Stop says that the owner will offer no more slots.
	Stop()

	// Poll makes progress once, without waiting.
	Poll()
	// Wait makes progress, and may drop the lock, until Wake or ctx ends.
	// Greedy lets it gather more than the first arrivals. It also fails when
	// it has news that the worker is wedged.
	Wait(ctx context.Context, greedy bool) error
	// Park hands the worker to the background loop now, unless a Wait is polling.
	Park()
	// Wake ends the Wait that is polling or else one that sleeps; or all.
	Wake(all bool)
	// Paused reports whether the worker is left alone for want of room.
	Paused() bool

	// Close detaches the queue. Call Withdraw first; the queue keeps the
	// slots that are still with UCX and frees them when it can.
	Close()
}
