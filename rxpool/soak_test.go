package rxpool_test

import (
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

// soaker is a server that answers each message on the worker that has received it. That one
// worker lasts the whole soak, while its clients are stopped, killed and replaced.
type soaker struct {
	*ledger
	random  *rand.Rand
	pool    *rxpool.Pool
	clients [3]stream
	number  ucp.Tag
	counts  map[string]int

	mu        sync.Mutex
	endpoints map[ucp.Tag]*ucp.Endpoint // by client
	text      [4 * kib]byte             // of the answer under way
}

// answer may wait for a stopped client, and the others' messages then pile up. An error
// is a dead client's, or else shows as a missing answer.
func (s *soaker) answer(tag ucp.Tag) {
	s.mu.Lock()
	ep := s.endpoints[tag>>32]
	s.mu.Unlock()
	if ep != nil {
		_ = ep.Send(s.Context(), tag, tp.Fill(tag, s.text[:1<<(tag%13)]))
	}
}

func (s *soaker) join(i int) {
	sizes := make([]int, 50)
	for i := range sizes {
		sizes[i] = s.random.IntN(1 << s.random.IntN(23))
	}
	peer := s.sender()
	peer.StartPool(rxpool.Config{})
	peer.Tally()
	ep, err := s.worker.Connect(peer.Address, ucp.EndpointConfig{})
	require.NoError(s, err)
	s.number++
	s.mu.Lock()
	s.endpoints[s.number] = ep
	s.mu.Unlock()
	s.clients[i] = s.start(peer, s.number, sizes...)
}

func (s *soaker) kill(i int) {
	s.clients[i].Reap()
	s.mu.Lock()
	delete(s.endpoints, s.clients[i].number) // it fails by itself
	s.mu.Unlock()
}

// retire closes client i cleanly, once all that it has sent has arrived and been answered.
func (s *soaker) retire(i int) {
	client := s.clients[i]
	sent := s.halt(client)
	tp.Eventually(s, tp.Patience, "all of a survivor's answers", func() bool { return client.Tallied() == sent })
	require.NoError(s, client.Close())
	s.kill(i)
	s.counts["clean closes"]++
}

func (s *soaker) disturb() {
	time.Sleep(time.Duration(s.random.IntN(100)) * time.Millisecond)
	switch i := s.random.IntN(len(s.clients)); s.random.IntN(3) {
	case 0:
		s.clients[i].Signal(syscall.SIGSTOP)
		time.Sleep(time.Duration(s.random.IntN(1<<s.random.IntN(12))) * time.Millisecond)
		s.clients[i].Signal(syscall.SIGCONT)
		s.counts["stops"]++
	case 1:
		s.retire(i)
		s.join(i)
	case 2:
		s.kill(i)
		s.join(i)
		s.counts["kills"]++
	}
}

// rest ends all clients, and measures this process once it has settled.
func (s *soaker) rest() (memory, descriptors int) {
	for i := range s.clients {
		s.retire(i)
	}
	tp.Eventually(s, tp.Patience, "the pool is trimmed", func() bool {
		stats := s.pool.Stats()
		return stats.ResidentBytes <= mib+stats.Stuck*mib
	})
	time.Sleep(time.Second) // UCX's keepalive finds the last dead peers
	return tp.Settled(s), len(tp.Descriptors(s, os.Getpid()))
}

func TestSoak(t *testing.T) {
	t.Parallel()
	inMode(t, rxpool.Reserve, func(r *rig) {
		r.needsRepair()
		if tp.RanApart(r.T) {
			return
		}
		s := &soaker{random: rand.New(rand.NewPCG(*tp.SoakSeed, 0)), counts: map[string]int{}, endpoints: map[ucp.Tag]*ucp.Endpoint{}}
		r.mode = []rxpool.Mode{rxpool.Probe, rxpool.Reserve}[*tp.SoakSeed%2]
		s.pool = r.pool(rxpool.Config{Depth: 8, StallTime: time.Second})
		s.ledger = r.keepLedger(s.pool, s.answer)
		var memory, descriptors []int
		for _, length := range tp.SoakParts(tp.Transports()) {
			for i := range s.clients {
				s.join(i)
			}
			for end := time.Now().Add(length); time.Now().Before(end); {
				s.disturb()
			}
			m, d := s.rest()
			memory, descriptors = append(memory, m>>20), append(descriptors, d)
		}
		stats := s.pool.Stats()
		r.Logf("seed %d, %v: %d messages, %v, %d stuck in %d KiB; after a fifth and at the end: %v MiB, %v descriptors", *tp.SoakSeed,
			r.mode, s.read(func() int { return s.messages }), s.counts, stats.Stuck, stats.ResidentBytes/kib, memory, descriptors)
		// The canary that confirms a wedge is a worker too.
		require.LessOrEqual(r, descriptors[1], descriptors[0]+20)
		require.LessOrEqual(r, memory[1], memory[0]+48)
	})
}
