package rxpool_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// ledger records what one worker has received. A tag is a sender's number and,
// in its low half, the message's.
type ledger struct {
	sync.Mutex
	next      map[ucp.Tag]uint32 // by sender: all before this were received or reported
	early     map[ucp.Tag]bool
	messages  int
	lost      map[ucp.Tag]int
	wedges    int
	complaint error
}

func (l *ledger) record(m rxpool.Message, err error) {
	tag, lost := m.Tag(), (*rxpool.LostError)(nil)
	intact := tp.Intact(tag, m.Bytes())
	l.Lock()
	defer l.Unlock()
	switch {
	case errors.Is(err, ucp.ErrWedged):
		l.wedges++
		return
	case errors.As(err, &lost):
		tag = lost.Tag
		l.lost[tag>>32]++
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

type soaker struct {
	*rig
	random  *rand.Rand
	ledger  ledger
	pool    *rxpool.Pool
	ended   <-chan struct{}
	senders [3]soakSender
	number  ucp.Tag
	counts  map[string]int
}

type soakSender struct {
	*tp.Peer
	number ucp.Tag
	job    <-chan error
}

// open replaces the worker, which is the way out of a wedge.
func (s *soaker) open() {
	require.NoError(s, s.worker.Close())
	if s.ended != nil {
		<-s.ended
	}
	var err error
	s.worker, err = s.context.NewWorker(ucp.WorkerConfig{})
	require.NoError(s, err)
	s.mode = []rxpool.Mode{rxpool.Reserve, rxpool.Probe}[s.random.IntN(2)]
	pool := s.rig.pool(rxpool.Config{Depth: 8, StallTime: time.Second})
	s.pool = pool
	s.ended = later(func() {
		for {
			m, err := pool.Recv(s.Context())
			if errors.Is(err, ucp.ErrClosed) || s.Context().Err() != nil {
				return
			}
			s.ledger.record(m, err)
			m.Release()
		}
	})
}

func (s *soaker) read(f func(*ledger) int) int {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	require.NoError(s, s.ledger.complaint)
	return f(&s.ledger)
}

func (s *soaker) heard(from soakSender) int {
	return s.read(func(l *ledger) int { return int(l.next[from.number]) })
}

// start starts sender i, and reports false if the worker turns out to be wedged.
func (s *soaker) start(i int) bool {
	s.number++
	msgs := tp.Series(s.number<<32, 50, 0)
	for i := range msgs {
		msgs[i].Size = s.random.IntN(1 << s.random.IntN(23))
	}
	wedges := func() int { return s.read(func(l *ledger) int { return l.wedges }) }
	before, peer := wedges(), s.sender()
	s.senders[i] = soakSender{peer, s.number, peer.Go(tp.Job{Msgs: msgs, Forever: true})}
	tp.Eventually(s, tp.Patience, "a new sender is heard", func() bool { return s.heard(s.senders[i]) > 0 || wedges() > before })
	return s.heard(s.senders[i]) > 0
}

func (s *soaker) startAll() {
	for i := range s.senders {
		require.True(s, s.start(i))
	}
}

// retire closes sender i cleanly, and checks that all it sent has arrived.
func (s *soaker) retire(i int) {
	from := s.senders[i]
	from.Halt()
	s.succeeds(from.job)
	sent := from.Sent()
	require.NoError(s, from.Close())
	from.Reap()
	tp.Eventually(s, tp.Patience, "all of a survivor's messages", func() bool { return s.heard(from) == sent })
	require.Zero(s, s.read(func(l *ledger) int { return l.lost[from.number] }))
	s.counts["clean closes"]++
}

func (s *soaker) disturb() {
	time.Sleep(time.Duration(s.random.IntN(100)) * time.Millisecond)
	switch i := s.random.IntN(len(s.senders)); s.random.IntN(3) {
	case 0:
		s.senders[i].Signal(syscall.SIGSTOP)
		time.Sleep(time.Duration(s.random.IntN(1<<s.random.IntN(12))) * time.Millisecond)
		s.senders[i].Signal(syscall.SIGCONT)
		s.counts["stops"]++
	case 1:
		s.retire(i)
		require.True(s, s.start(i))
	case 2:
		s.senders[i].Reap()
		if s.counts["kills"]++; s.start(i) {
			return
		}
		s.counts["wedges"]++
		s.open()
		for _, survivor := range s.senders {
			require.Error(s, tp.Await(s, survivor.job), "survivors learn that the worker has gone")
			survivor.Reap()
		}
		s.startAll()
	}
}

// rest ends all senders, and measures this process once it has settled.
func (s *soaker) rest() (memory, descriptors int) {
	for i := range s.senders {
		s.retire(i)
	}
	tp.Eventually(s, tp.Patience, "the pool is trimmed", func() bool {
		stats := s.pool.Stats()
		return stats.ResidentBytes <= mib+stats.Stuck*4*mib
	})
	time.Sleep(time.Second) // UCX's keepalive finds the last dead peers
	return tp.Settled(s), len(tp.Descriptors(s, os.Getpid()))
}

func TestSoak(t *testing.T) {
	t.Parallel()
	inMode(t, rxpool.Reserve, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		s := &soaker{rig: r, random: rand.New(rand.NewPCG(*tp.SoakSeed, 0)), counts: map[string]int{}}
		s.ledger.next, s.ledger.early, s.ledger.lost = map[ucp.Tag]uint32{}, map[ucp.Tag]bool{}, map[ucp.Tag]int{}
		s.open()
		var memory, descriptors []int
		for _, length := range tp.SoakParts() {
			s.startAll()
			for end := time.Now().Add(length); time.Now().Before(end); {
				s.disturb()
			}
			m, d := s.rest()
			memory, descriptors = append(memory, m>>20), append(descriptors, d)
		}
		r.Logf("seed %d: %d messages, %v, %d stuck; after a fifth and at the end: %v MiB, %v descriptors",
			*tp.SoakSeed, s.read(func(l *ledger) int { return l.messages }), s.counts, s.pool.Stats().Stuck, memory, descriptors)
		// The canary that confirms a wedge is a worker too.
		require.LessOrEqual(r, descriptors[1], descriptors[0]+20)
		require.LessOrEqual(r, memory[1], memory[0]+48)
	})
}
