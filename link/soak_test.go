package link_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// Jostle makes a crowd of connections beside the node's own, and closes them.
func (r *remote) Jostle(addr string, _ *bool) error {
	n := r.node.Load()
	err := crowd(n, addr)
	for _, p := range n.Peers() {
		if p != r.peer.Load() {
			err = errors.Join(err, p.Close())
		}
	}
	return err
}

// soakTag is that of each client's mailbox.
const soakTag = theTag + 1

// Sideline uses a mailbox, streams and a region beside the node's Job, until Halt. The region has Fill's content for 1.
func (r *remote) Sideline(key []byte, rounds *int) error {
	ctx, p, memory := context.Background(), r.peer.Load(), filled(1, soakRegion)
	local, err := r.node.Load().Register(memory, 0)
	for ; err == nil && !r.halted.Load(); *rounds++ {
		size := 1 + rand.N(1<<rand.N(21))
		err = errors.Join(
			p.Send(ctx, soakTag, filled(ucp.Tag(*rounds), size)),
			Job{N: rand.N(8), Sizes: []int{8, size}}.stream(ctx, p, nil),
			p.Write(ctx, local, key, covering(size, *rounds)))
		clear(memory[:size])
		err = errors.Join(err, p.Read(ctx, local, key, covering(size, *rounds)))
		if err == nil && !tp.Intact(1, memory) {
			err = errors.New("a transfer succeeded with wrong bytes")
		}
	}
	return errors.Join(err, local.Close())
}

const soakRegion = mib

// readMailbox checks a Sideline's messages until its peer ends, and counts them.
func readMailbox(ctx context.Context, b *link.Mailbox, n *int) error {
	defer b.Close()
	for ; ; *n++ {
		m, err := b.Recv(ctx)
		if err != nil {
			return nil
		}
		intact := tp.Intact(ucp.Tag(*n), m.Bytes())
		if m.Release(); !intact {
			return fmt.Errorf("message %d of a mailbox is wrong", *n)
		}
	}
}

// soakClient streams for as long as it lives.
type soakClient struct {
	child
	peer *link.Peer
	sent *int
	job  <-chan error

	region            *link.Region
	rounds, mail      *int
	sideline, mailbox <-chan error
}

type soaker struct {
	*rig
	random     *rand.Rand
	stall      time.Duration
	bystanders [2]soakClient
	victims    [3]soakClient
	started    int
	counts     map[string]int
	served     <-chan error

	mu         sync.Mutex
	heard      map[*link.Peer]int
	lastHeard  map[*link.Peer]time.Time // of the bystanders
	longestGap time.Duration
}

// serve is one goroutine, as the simplest server has.
func (s *soaker) serve() error {
	for ctx := s.Context(); ; {
		m, err := s.node.Recv(ctx)
		if err != nil {
			return err
		}
		if m.Stream() != nil {
			go func() {
				defer m.Release()
				_ = echoStream(ctx, m) // the caller sees a failure
			}()
			continue
		}
		if err := s.record(m); err != nil {
			return err
		}
		if m.IsCall() {
			_ = m.Reply(ctx, m.Bytes()) // the caller sees a failure
		}
		m.Release()
	}
}

func (s *soaker) record(m link.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := m.From()
	next, known := s.heard[p]
	if !known { // a victim that has been replaced
		return nil
	}
	if !tp.Intact(ucp.Tag(next), m.Bytes()) {
		return fmt.Errorf("message %d from %s is wrong", next, p.Name())
	}
	s.heard[p]++
	if strings.HasPrefix(p.Name(), "bystander") {
		if last, ok := s.lastHeard[p]; ok {
			s.longestGap = max(s.longestGap, time.Since(last))
		}
		s.lastHeard[p] = time.Now()
	}
	return nil
}

func (s *soaker) heardFrom(c soakClient) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard[c.peer]
}

func (s *soaker) start(kind string, sizeBits int, calls bool) soakClient {
	s.started++
	name := fmt.Sprint(kind, s.started)
	c := soakClient{child: startChild(s, Setup{Name: name, Transport: s.transport, SlowDial: s.started%2 == 0}), sent: new(int)}
	s.succeeds(c.dial(s.addr))
	c.peer = s.peer(name)
	s.mu.Lock()
	s.heard[c.peer] = 0
	s.mu.Unlock()
	job := Job{N: -1, Calls: calls}
	for range 50 {
		job.Sizes = append(job.Sizes, s.random.IntN(1<<s.random.IntN(sizeBits+1)))
	}
	c.job = tp.Go(c.Process, "Run", job, c.sent)
	b, err := c.peer.Mailbox(soakTag, 1+s.random.IntN(mib))
	require.NoError(s, err)
	c.region, c.rounds, c.mail = s.register(filled(1, soakRegion), readWrite), new(int), new(int)
	c.mailbox = later(func() error { return readMailbox(s.Context(), b, c.mail) })
	c.sideline = tp.Go(c.Process, "Sideline", c.region.Key(), c.rounds)
	return c
}

func (s *soaker) startVictim(i int) { s.victims[i] = s.start("victim", 22, s.random.IntN(2) == 0) }

func (s *soaker) forget(c soakClient) {
	c.Reap()
	tp.Await(s, c.peer.Done())
	s.succeeds(c.mailbox)
	require.NoError(s, c.region.Close())
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.heard, c.peer)
}

// retire closes a client cleanly, and checks that all it sent has arrived.
func (s *soaker) retire(c soakClient) {
	s.succeeds(c.start("Halt"))
	s.succeeds(c.job)
	s.succeeds(c.sideline)
	s.succeeds(c.start("Close"))
	tp.Eventually(s, tp.Patience, "all of its messages", func() bool { return s.heardFrom(c) == *c.sent })
	s.forget(c)
	require.Equal(s, *c.rounds, *c.mail, "all of its mailbox's")
	s.counts["sideline rounds"] += *c.rounds
}

func (s *soaker) stop(i int) {
	c, pause := s.victims[i], time.Duration(s.random.IntN(1<<s.random.IntN(tp.Scaled(8, 14))))*time.Millisecond
	c.Signal(syscall.SIGSTOP)
	time.Sleep(pause)
	err := c.peer.Err()
	if err == nil && pause > s.stall/2 { // it may be about to be dropped, so it is no witness any more
		s.forget(c)
		s.startVictim(i)
		return
	}
	c.Signal(syscall.SIGCONT)
	if err != nil {
		require.ErrorContains(s, err, "StallTime")
		require.Greater(s, pause, s.stall/2)
		require.Error(s, tp.Await(s, c.job), "it learns that it was dropped")
		s.counts["drops"]++
		s.forget(c)
		s.startVictim(i)
	}
}

func (s *soaker) disturb() {
	time.Sleep(time.Duration(s.random.IntN(100)) * time.Millisecond)
	i, event := s.random.IntN(len(s.victims)), []string{"stops", "closes", "kills", "crowds", "killed crowds"}[s.random.IntN(5)]
	s.counts[event]++
	switch event {
	case "stops":
		s.stop(i)
		return
	case "crowds":
		tp.Call[bool](s.bystanders[i%len(s.bystanders)].Process, "Jostle", s.addr)
		return
	case "closes":
		s.retire(s.victims[i])
	case "killed crowds":
		tp.Go(s.victims[i].Process, "Jostle", s.addr, new(bool))
		time.Sleep(time.Duration(s.random.IntN(60_000)) * time.Microsecond)
		s.forget(s.victims[i])
	case "kills":
		s.forget(s.victims[i])
	}
	s.startVictim(i)
}

// usage is the least that the server and a bystander are seen to hold.
type usage struct{ ServerMiB, ServerFiles, ServerMappings, ClientMiB, ClientFiles, ClientMappings int }

func (s *soaker) rest() usage {
	for _, c := range s.victims {
		s.retire(c)
	}
	tp.Eventually(s, tp.Patience, "only the bystanders are left", func() bool { return len(s.node.Peers()) == len(s.bystanders) })
	u, client := usage{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}, s.bystanders[0]
	for range tp.Scaled(4, 16) { // in which spare buffers go, and UCX finds the last dead peers
		time.Sleep(250 * time.Millisecond)
		u.ServerMiB, u.ServerFiles = min(u.ServerMiB, tp.Settled(s)/mib), min(u.ServerFiles, len(tp.Descriptors(s, os.Getpid())))
		u.ClientMiB, u.ClientFiles = min(u.ClientMiB, client.footprint(s)/mib), min(u.ClientFiles, len(tp.Descriptors(s, client.Pid())))
		u.ServerMappings = min(u.ServerMappings, tp.MappingCount(s, os.Getpid()))
		u.ClientMappings = min(u.ClientMappings, tp.MappingCount(s, client.Pid()))
	}
	return u
}

func TestSoak(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	stall := tp.Promised(2 * time.Second)
	everywhere(t, link.Config{MaxSize: 4 * mib, MaxBytes: 4 * mib, StallTime: stall}, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		s := &soaker{rig: r, random: rand.New(rand.NewPCG(*tp.SoakSeed, 1)), stall: stall, counts: map[string]int{}}
		s.heard, s.lastHeard = map[*link.Peer]int{}, map[*link.Peer]time.Time{}
		s.served = later(s.serve)
		s.bystanders = [2]soakClient{s.start("bystander", 20, true), s.start("bystander", 20, false)}
		var usages []usage
		for _, length := range tp.SoakParts(testlink.Transports()) {
			for i := range s.victims {
				s.startVictim(i)
			}
			for end := time.Now().Add(length); time.Now().Before(end); {
				s.disturb()
				require.Empty(r, s.served)
				for _, c := range s.bystanders {
					require.NoError(r, c.peer.Err())
					require.Empty(r, c.job)
					require.Empty(r, c.sideline)
				}
			}
			usages = append(usages, s.rest())
		}
		messages := s.heardFrom(s.bystanders[0]) + s.heardFrom(s.bystanders[1])
		for _, c := range s.bystanders {
			s.retire(c)
		}
		r.Logf("seed %d: %v; bystanders sent %d messages, and waited at most %v; after a fifth and at the end: %+v",
			*tp.SoakSeed, s.counts, messages, s.longestGap.Round(time.Millisecond), usages)
		require.Less(r, s.longestGap, stall+tp.Promised(tp.Slack))
		early, late := usages[0], usages[1]
		noise := map[bool]int{false: 16, true: 128}[tp.Sanitized()]
		require.Less(r, max(late.ServerMiB-early.ServerMiB, late.ClientMiB-early.ClientMiB), tp.Scaled(max(noise, 48), noise))
		require.LessOrEqual(r, max(late.ServerFiles-early.ServerFiles, late.ClientFiles-early.ClientFiles), 16)
		require.LessOrEqual(r, max(late.ServerMappings-early.ServerMappings, late.ClientMappings-early.ClientMappings), 4*noise)
	})
}
