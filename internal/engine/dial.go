package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/host"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// Dial connects to a UCX listener at the first of addrs that it can use, and waits until it accepts.
func (w *Worker) Dial(ctx context.Context, addrs []netip.AddrPort, cfg EndpointConfig) (*Endpoint, error) {
	action := fmt.Sprintf("dial %v", addrs[0])
	addr, err := w.usable(addrs, host.Source)
	if err = cmp.Or(RoomForConnections(1), err); err != nil {
		return nil, systemFailure(action, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, errWorkerClosed
	}
	keyless := ucxfix.KeylessPeers()
	c, r := w.c.Dial(sockaddr(addr), cfg.DetectFailure)
	if r.Status != ucx.OK {
		w.dropSocketEvents()
		return nil, failure(action, r)
	}
	ep := w.newEndpoint(c, cfg)
	ep.expectAnswer()
	if err = ep.awaitAnswer(ctx); err == nil && !w.context.nativePeers {
		err = ep.awaitGreeting(ctx)
	}
	// A C program that accepts connects back at once. The guard refuses it, and it may hang up before it has answered.
	if errors.Is(err, ErrPeerGone) && ucxfix.KeylessPeers() != keyless {
		err = fmt.Errorf("%w: %w", err, address.ErrNativePeer)
	}
	if err != nil {
		ep.end(broken, err)
		return nil, fmt.Errorf("ucp: %s: %s: %w", action, w.adviseDial(addr, err), err)
	}
	w.c.TakeDialed() // it must not explain a later dial
	return ep, nil
}

// adviseDial tells the two connections of a dial apart. The first goes to the listener. The second carries the
// messages, and goes to the port of the listener's worker; without the guard it may go the other way instead.
func (w *Worker) adviseDial(listener netip.AddrPort, err error) string {
	const (
		checkListener = "check that a UCX listener accepts there, in the same error mode and with the same Config.NativePeers and segment sizes"
		checkSecond   = "if that worker is open, then NAT, a published port, a firewall or its Config.Devices is in the way: " +
			"let its TCP_PORT_RANGE through, or use package link, which needs only its own port"
	)
	if w.c == nil || errors.Is(err, address.ErrNativePeer) || errors.Is(err, ucx.Unsupported) || errors.Is(err, ucx.Rejected) {
		return checkListener
	}
	switch second := w.c.TakeDialed(); {
	case w.header.Alias == 0 && w.context.hasTCP:
		return fmt.Sprintf("%s. If so, a second connection between %v and %v failed, which either end may open: %s",
			checkListener, host.Source(listener.Addr()), listener.Addr(), checkSecond)
	case errors.Is(err, ucx.NotConnected) || errors.Is(err, ucx.Unreachable):
		return "nothing took the connection: check that a UCX listener accepts there, and any firewall"
	case second.Addr() == listener.Addr():
		return fmt.Sprintf("the listener accepted, but the second connection, to its worker at %v, failed: %s", second, checkSecond)
	}
	return checkListener
}

// awaitGreeting follows a Dial that may only have reached a ucxrx worker. Over TCP the
// guard has found any other program out by now, unless the fixes are off.
func (ep *Endpoint) awaitGreeting(ctx context.Context) error {
	if limit := ep.cfg.ConnectTimeout; limit > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, limit, address.ErrNativePeer)
		defer cancel()
	}
	for !ep.greeted {
		if ep.ended() {
			return ep.cause
		}
		if ep.w.awaitPeer(ctx, &ep.changed) != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}
