package grpclink

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/ucxrx/ucxrx/link"
)

// clientCall is what a client's unary calls and streams share.
type clientCall struct {
	conn    *Conn
	method  string
	desc    *grpc.StreamDesc
	options []grpc.CallOption
	settings
	metadata metadata.MD

	ctx        context.Context    // the program's, with the service config's timeout
	release    context.CancelFunc // of that timeout
	configured bool
	unresolved bool // it has had to wait for the resolver
	attempt
}

var errClosed = grpc.ErrClientConnClosing //nolint:staticcheck // programs still compare with it

func (c *Conn) newCall(ctx context.Context, desc *grpc.StreamDesc, method string, options []grpc.CallOption) clientCall {
	return clientCall{conn: c, ctx: ctx, desc: desc, method: method, options: options, settings: c.defaults, release: func() {}}
}

// start has send put the call on the fast path, and tries again for as long as no server can
// have seen it. send's errors are link's or statuses. The result is errUseHTTP2, or else a
// status, and the caller must then end the attempt.
func (c *clientCall) start(send func(opening) error) error {
	c.metadata, _ = metadata.FromOutgoingContext(c.ctx)
	if !c.apply(c.options) || checkMetadata(c.metadata) != nil || c.ctx.Err() != nil {
		return errUseHTTP2 // where grpc-go has the error, if there is one
	}
	for retry := false; ; retry = true {
		var began time.Time
		if len(c.conn.cfg.StatsHandlers) > 0 {
			began = time.Now()
		}
		err := c.choose()
		if errors.Is(err, errUseHTTP2) {
			return err
		}
		c.beginAttempt(began, retry)
		if err != nil {
			return err
		}
		o, err := c.openAttempt()
		if err != nil {
			return err
		}
		if err = send(o); err == nil {
			return nil
		}
		if !c.wasRefused(err) {
			return c.failure(err)
		}
		c.endRefused(err)
		c.attempt = attempt{}
	}
}

// configure applies the service config, once the resolver has given it. It reports false if the fast path cannot honour it.
func (c *clientCall) configure() bool {
	if c.configured {
		return true
	}
	config := c.conn.grpc.GetMethodConfig(c.method)
	if config.RetryPolicy != nil {
		return false
	}
	c.configured = true
	if config.WaitForReady != nil && !c.waitIsSet {
		c.waitForReady = *config.WaitForReady
	}
	if config.Timeout != nil && *config.Timeout >= 0 {
		c.ctx, c.release = context.WithTimeout(c.ctx, *config.Timeout)
	}
	c.maxSend = strictest(c.maxSend, config.MaxReqSize, maxMessage)
	c.maxRecv = strictest(c.maxRecv, config.MaxRespSize, defaultMaxRecv)
	return true
}

// wasRefused is true if no handler has seen the call, and it is still wanted.
func (c *clientCall) wasRefused(linkErr error) bool {
	return errors.Is(linkErr, link.ErrNotProcessed) && c.interruption() == nil
}

// interruption is the status of a call that this side has ended, or nil.
func (c *clientCall) interruption() error {
	if c.conn.life.Err() != nil {
		return errClosed
	}
	return contextStatus(c.ctx)
}

// failure is the status for an error of link's.
func (c *clientCall) failure(linkErr error) error {
	if err := c.interruption(); err != nil {
		return err
	}
	return linkStatus(c.ctx, linkErr)
}
