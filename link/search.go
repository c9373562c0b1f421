package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/setup"
)

const (
	// headStart is how long an address is tried alone, unless it fails sooner.
	headStart = 500 * time.Millisecond
	// searchTime ends the dialing of a Client that nobody calls any more.
	searchTime = 2 * setup.Time
)

// search is a Client's dialing of its addresses, until one answers. All of the
// client's calls wait for the same one. It outlives them, or calls with deadlines
// shorter than a handshake would never connect.
type search struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // if every address has failed for good

	tried   chan struct{} // closed when every address has failed once, or with done
	setback error         // their latest failures, from then on; the client's lock guards it
}

// patience is how long a caller waits for a search.
type patience uint8

const (
	untilAnswered patience = iota
	untilAllFailed
)

// awaitPeer gives nil when the client has a peer, or should look again.
func (c *Client) awaitPeer(ctx context.Context, wait patience) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s, err := c.joinSearch()
	if s == nil {
		return err
	}
	over := s.done
	if wait == untilAllFailed {
		over = s.tried
	}
	select {
	case <-over:
	case <-ctx.Done():
		return c.unanswered(ctx.Err())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed || c.current.Load() != nil:
		return nil
	case s.err == nil && s.setback != nil && wait == untilAllFailed:
		return fmt.Errorf("link: no server answers at %q: %w", c.addrs, s.setback)
	}
	return s.err
}

func (c *Client) unanswered(cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := fmt.Errorf("link: no server has answered at %q: %w", c.addrs, cause)
	var causes error
	for at := range c.addrs {
		causes = errors.Join(causes, cmp.Or(c.setbacks[at], c.waits[at]))
	}
	if causes != nil {
		err = fmt.Errorf("%w; the last causes were: %w", err, causes)
	}
	return err
}

// joinSearch starts one if need be. It gives nil if the client has a peer.
func (c *Client) joinSearch() (*search, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, errClientClosed
	case len(c.addrs) == 0:
		return nil, errNoAddress
	case c.search != nil || c.current.Load() != nil:
		return c.search, nil
	}
	n := c.node
	if err := n.enter(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(n.life, searchTime)
	s := &search{cancel: cancel, done: make(chan struct{}), tried: make(chan struct{})}
	first, misses := c.next, c.misses
	c.search = s
	c.misses++
	clear(c.setbacks)
	c.dialing.Add(1)
	go func() {
		defer n.running.Done()
		defer c.dialing.Done()
		if misses > 0 {
			pause(ctx, backOff(misses))
		}
		c.dialAll(ctx, s, first)
	}()
	return s, nil
}

// dialAll starts on the addresses one after another, and keeps trying them all.
func (c *Client) dialAll(ctx context.Context, s *search, first int) {
	var all sync.WaitGroup
	for i := 0; i < len(c.addrs) && ctx.Err() == nil; i++ {
		turn, endTurn := context.WithTimeout(ctx, headStart)
		all.Add(1)
		go func() {
			defer all.Done()
			c.dialOne(ctx, s, (first+i)%len(c.addrs), endTurn)
		}()
		<-turn.Done()
	}
	all.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.search != s {
		return
	}
	if calls.Expired(ctx) == nil {
		s.err = errors.Join(c.setbacks...)
	}
	c.endSearch()
}

func (c *Client) dialOne(ctx context.Context, s *search, at int, endTurn func()) {
	setback := func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.search == s {
			c.noteSetback(at, err)
		}
		endTurn()
	}
	waiting := func(what error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.waits[at] = what
	}
	p, err := c.node.dial(ctx, c.addrs[at], observer{setback, waiting})
	if err != nil {
		setback(err)
	} else if !c.adopt(s, p, at) {
		_ = p.Close() // nothing was sent
	}
}

func (c *Client) noteSetback(at int, err error) {
	s := c.search
	c.setbacks[at] = err
	if slices.Contains(c.setbacks, nil) {
		return
	}
	if s.setback == nil {
		close(s.tried)
	}
	s.setback = errors.Join(c.setbacks...)
}

// adopt reports false if the client has no use for p.
func (c *Client) adopt(s *search, p *Peer, at int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.search != s || c.closed {
		return false
	}
	c.peers = slices.DeleteFunc(c.peers, func(old *Peer) bool { return old.life.Err() != nil })
	c.peers = append(c.peers, p)
	clear(c.waits)
	c.next = (at + 1) % len(c.addrs)
	c.current.Store(p)
	c.endSearch()
	return true
}

func (c *Client) endSearch() {
	c.search.cancel()
	close(c.search.done)
	if c.search.setback == nil {
		close(c.search.tried)
	}
	c.search = nil
}
