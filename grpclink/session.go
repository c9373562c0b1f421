package grpclink

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// firstTryTime is how long calls wait for a session's first try, so that a program's first
	// stream has the fast path too. A call spends at most a quarter of its own time on that.
	firstTryTime = time.Second
	// The pause between tries grows fourfold, since a server that gains grpclink restarts,
	// which begins a new session. Only one behind a balancing TCP proxy may not.
	firstPause = time.Second
	lastPause  = 15 * time.Minute
)

// session keeps a connection of the fast path beside one of grpc-go's, for as long as that is ready.
type session struct {
	conn    *Conn
	socket  *http2Socket
	life    context.Context
	end     context.CancelFunc
	began   time.Time
	tried   chan struct{}            // closed after the first try
	current atomic.Pointer[fastConn] // nil while calls go over HTTP/2
}

// beginSession takes nil for a socket that a balancer has secured with credentials of its own.
func (c *Conn) beginSession(socket *http2Socket, http2Only bool) *session {
	s := &session{conn: c, socket: socket, began: time.Now(), tried: make(chan struct{})}
	s.life, s.end = context.WithCancel(c.life)
	c.mu.Lock()
	defer c.mu.Unlock()
	if http2Only || socket == nil || c.life.Err() != nil {
		close(s.tried)
	} else {
		c.spawn(s.run)
	}
	return s
}

// spawn runs f on a goroutine that Close waits for.
func (c *Conn) spawn(f func()) {
	c.running.Add(1)
	go func() {
		defer c.running.Done()
		f()
	}()
}

func (s *session) run() {
	markTried := sync.OnceFunc(func() { close(s.tried) })
	for pause := firstPause; s.life.Err() == nil; pause = min(4*pause, lastPause) {
		fast, err := s.conn.dialFast(s.life, s.socket)
		if err == nil {
			s.current.Store(fast)
		}
		markTried()
		if err == nil {
			s.keep(fast)
			pause = firstPause
		} else if s.life.Err() == nil {
			s.conn.cfg.Link.Logger.Info("grpclink: calls go over HTTP/2", slog.String("addr", s.socket.addr), slog.Any("cause", err))
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-s.life.Done():
		}
	}
	markTried()
}

// keep returns when fast takes no more calls.
func (s *session) keep(fast *fastConn) {
	select {
	case <-s.life.Done():
	case <-fast.link.Done():
	case <-fast.retired:
	}
	if fast.hasFailed() && s.life.Err() == nil {
		// link is the first to find a cut cable. This tells grpc-go, and the balancer.
		s.end()
		_ = s.socket.conn.Close()
	}
	s.current.Store(nil)
	fast.retire()
	s.conn.views.update(func(*view) {}) // for a call that has seen it fail only just now
}

var errServerGoing = errors.New("grpclink: the server's connection is ending")

// use gives a connection that the call must leave, or nil if it is to go over HTTP/2.
func (s *session) use(ctx context.Context) (*fastConn, error) {
	if s.current.Load() == nil {
		s.awaitFirstTry(ctx)
	}
	fast := s.current.Load()
	switch {
	case fast != nil && fast.enter():
		return fast, nil
	case s.life.Err() != nil || fast != nil && fast.hasFailed():
		return nil, errServerGoing
	}
	return nil, nil
}

func (s *session) awaitFirstTry(ctx context.Context) {
	limit := firstTryTime - time.Since(s.began)
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4)
	}
	if limit > 0 {
		select {
		case <-s.tried:
		case <-ctx.Done():
		case <-time.After(limit):
		}
	}
}
