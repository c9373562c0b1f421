package setup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// wireUpTimes bound UCX's wire-up while another route is left. Shared memory is sure to
// answer unless the host is busy, and a fabric may never.
var wireUpTimes = map[wire.Route]time.Duration{wire.ViaMemory: 5 * time.Second, wire.ViaRDMA: 2 * time.Second}

// choice is the routes that are left, and what has become of the others.
type choice struct {
	left     []wire.Route
	causes   map[wire.Route]error
	failures []error // the causes of those that both sides had offered
}

// greet makes this side's greeting. That has each route, with any reason not to offer it.
func (h *handshake) greet(t wire.NoteType) {
	h.ours = wire.Note{Type: t, Name: h.cfg.Name, MaxSize: h.cfg.MaxSize, Routes: map[wire.Route]string{wire.ViaSocket: ""}}
	routes := h.ours.Routes
	if h.ucx == nil {
		routes[wire.ViaMemory], routes[wire.ViaRDMA] = h.noUCX.Error(), h.noUCX.Error()
	} else {
		h.ucx.offer(&h.ours)
	}
	if _, plain := h.socket.(*net.TCPConn); routes[wire.ViaRDMA] == "" && !plain && !h.cfg.AllowPlainRDMA {
		routes[wire.ViaRDMA] = "the socket is no plain TCP one, and AllowPlainRDMA is off"
	}
	if !h.allowed.socket {
		routes[wire.ViaSocket] = h.allowed.given + ", without tcp"
	}
}

// choose gives both sides the same routes, from the two greetings.
func (h *handshake) choose() error {
	if err := h.theirs.CheckGreeting(); err != nil {
		return err
	}
	h.causes = make(map[wire.Route]error)
	for _, via := range wire.Routes {
		theirs, listed := h.theirs.Routes[via]
		switch {
		case h.ours.Routes[via] != "":
			h.causes[via] = errors.New(h.ours.Routes[via])
		case theirs != "" || !listed:
			h.causes[via] = peersCause(theirs)
		case via == wire.ViaMemory && h.ours.Host != h.theirs.Host:
			h.causes[via] = errors.New("the peer has another host, user, or IPC or network namespace")
		case via != wire.ViaSocket && release(h.ours.UCX) != release(h.theirs.UCX):
			h.fail(via, fmt.Errorf("UCX %.20q and UCX %s may not understand each other: use one version at both ends", h.theirs.UCX, h.ours.UCX))
		default:
			h.left = append(h.left, via)
		}
	}
	return nil
}

func peersCause(text string) error { return fmt.Errorf("at the peer, %.*q", wire.MaxText, text) }

// release is a version without its patch number.
func release(version string) string { return version[:max(strings.LastIndex(version, "."), 0)] }

func (c *choice) fail(via wire.Route, cause error) {
	c.causes[via] = cause
	c.failures = append(c.failures, fmt.Errorf("%s: %w", via.Name(), cause))
}

// passed is the failure of one route, which the other side knows of.
type passed struct{ error }

// tryUCX goes through the UCX routes that are left, until one gives h its carrier.
func (h *handshake) tryUCX(ctx context.Context, try func(context.Context, wire.Route, time.Duration) error) error {
	for ; len(h.left) > 0 && h.left[0] != wire.ViaSocket; h.left = h.left[1:] {
		via, limit := h.left[0], Time
		if len(h.left) > 1 {
			limit = wireUpTimes[via]
		}
		var pass passed
		if err := try(ctx, via, limit); !errors.As(err, &pass) {
			return err
		}
		h.fail(via, pass.error)
	}
	return nil
}

// why says what stood in the way of each route that is better than the chosen one.
func (c *choice) why() string {
	if better := wire.Routes[:slices.Index(wire.Routes, c.left[0])]; len(better) > 0 {
		return c.explain(better)
	}
	return "the peer has proved that it shares this host"
}

func (c *choice) explain(routes []wire.Route) string {
	var all []string
	for i, via := range routes {
		cause := c.causes[via].Error()
		if i > 0 && cause == c.causes[routes[i-1]].Error() {
			cause = "the same"
		}
		all = append(all, fmt.Sprintf("no %s: %s", via.Name(), cause))
	}
	return strings.Join(all, "; ")
}

func (c *choice) noRoute() string {
	return "the two nodes have no route in common: " + c.explain(wire.Routes)
}
