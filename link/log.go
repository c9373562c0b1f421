package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// What a peer has sent is only ever an attribute's value, which slog's handlers escape.
// None of these may run under a lock.

func (p *Peer) log(level slog.Level, event string, more ...slog.Attr) {
	ctx, logger := context.Background(), p.node.cfg.Logger
	if !logger.Enabled(ctx, level) {
		return
	}
	addr := p.dialed
	if remote := p.RemoteAddr(); remote != nil {
		addr = fmt.Sprint(remote)
	}
	attrs := []slog.Attr{slog.String("peer", p.Name()), slog.String("addr", addr)}
	logger.LogAttrs(ctx, level, event, append(attrs, more...)...)
}

func (m Message) log(level slog.Level, event string, cause error, more ...slog.Attr) {
	attrs := []slog.Attr{slog.Uint64("tag", uint64(m.Tag())), slog.Any("cause", cause)}
	m.from.log(level, event, append(attrs, more...)...)
}

func logEnd(p *Peer) {
	err := p.Err()
	level, event := slog.LevelWarn, "link: connection failed"
	switch {
	case p.State() == Closed:
		level, event = slog.LevelInfo, "link: closed"
	case errors.Is(err, ErrRefused) || errors.As(err, new(turnedAway)):
		event = "link: refused"
	case errors.Is(err, context.Canceled):
		level, event = slog.LevelDebug, "link: dial given up"
	}
	p.log(level, event, slog.Any("cause", err))
}
