package rxpool_test

import (
	"errors"
	"sync"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// ledger records what one pool has received. A tag is a sender's number and,
// in its low half, the message's.
type ledger struct {
	*rig
	mu        sync.Mutex
	next      map[ucp.Tag]uint32 // by sender: all before this were received or reported
	early     map[ucp.Tag]bool
	messages  int
	lost      map[ucp.Tag]int
	complaint error
}

// keepLedger receives from p until the test ends, and passes each message's tag to answer.
func (r *rig) keepLedger(p *rxpool.Pool, answer func(ucp.Tag)) *ledger {
	l := &ledger{rig: r, next: map[ucp.Tag]uint32{}, early: map[ucp.Tag]bool{}, lost: map[ucp.Tag]int{}}
	ended := later(func() {
		for r.Context().Err() == nil {
			m, err := p.Recv(r.Context())
			l.record(m, err)
			tag := m.Tag()
			m.Release()
			if err == nil {
				answer(tag)
			}
		}
	})
	r.Cleanup(func() { <-ended })
	return l
}

func (l *ledger) record(m rxpool.Message, err error) {
	tag, lost := m.Tag(), (*rxpool.LostError)(nil)
	intact := tp.Intact(tag, m.Bytes())
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(err, ucp.ErrWedged): // while a sender is stopped; if it lasts, the others' messages never come
		return
	case errors.As(err, &lost):
		tag = lost.Tag
		l.lost[tag>>32]++
	case err != nil:
		l.complaint = err
		return
	case !intact:
		l.complaint = errors.New("wrong bytes")
	}
	sender := tag >> 32
	if l.early[tag] || uint32(tag) < l.next[sender] {
		l.complaint = errors.New("a duplicate")
	}
	l.messages++
	l.early[tag] = true
	for tag = sender<<32 | ucp.Tag(l.next[sender]); l.early[tag]; tag++ {
		delete(l.early, tag)
		l.next[sender]++
	}
}

func (l *ledger) read(f func() int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	require.NoError(l, l.complaint)
	return f()
}

// stream is a sender that goes on until it is halted or killed.
type stream struct {
	*tp.Peer
	number ucp.Tag
	job    <-chan error
}

// start has peer send messages of these sizes, round and round, and waits until some have come.
func (l *ledger) start(peer *tp.Peer, number ucp.Tag, sizes ...int) stream {
	s := stream{peer, number, peer.Go(tp.Job{Msgs: tp.Series(number<<32, len(sizes), sizes...), Forever: true})}
	l.hearMore(s)
	return s
}

func (l *ledger) heard(from stream) int {
	return l.read(func() int { return int(l.next[from.number]) })
}

func (l *ledger) hearMore(from stream) {
	before := l.heard(from)
	tp.Eventually(l, tp.Patience, "a sender is heard", func() bool { return l.heard(from) > before })
}

// halt ends a stream, checks that all of it has arrived once, and gives its length.
func (l *ledger) halt(from stream) int {
	from.Halt()
	l.succeeds(from.job)
	sent := from.Sent()
	tp.Eventually(l, tp.Patience, "all of a survivor's messages", func() bool { return l.heard(from) == sent })
	require.Zero(l, l.read(func() int { return l.lost[from.number] }))
	return sent
}
