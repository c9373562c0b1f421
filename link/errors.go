package link

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// Errors for errors.Is. A peer that died is ucp.ErrPeerGone; one that closed
// cleanly is io.EOF; a Close on this side is ucp.ErrClosed.
var (
	// ErrTooLarge means that a message or a reply is over its receiver's MaxSize,
	// and was not sent. If a call's reply was, the error is a *RemoteError too.
	ErrTooLarge = errors.New("message is too large")
	// ErrRefused means that the other side ended the handshake, and said why.
	ErrRefused = wire.ErrRefused
	// ErrProtocol means that the other side broke link's protocol, and was dropped.
	ErrProtocol = wire.ErrProtocol
	// ErrNotProcessed means that the peer's program never saw a call, and never
	// will. It is safe to send it again, to that server or another.
	ErrNotProcessed = errors.New("the call was not processed")
	// ErrAccess means that a transfer's key is unknown or revoked, that an extent is out
	// of bounds, or that the region or its memory does not allow it.
	ErrAccess = bulk.ErrAccess
	// ErrStreamEnded means that a Stream's call has been answered or given up.
	ErrStreamEnded = errors.New("link: the stream's call has ended")
)

var (
	errNodeClosed   = fmt.Errorf("link: node is closed: %w", ucp.ErrClosed)
	errPeerClosed   = fmt.Errorf("link: connection is closed: %w", ucp.ErrClosed)
	errZeroNode     = errors.New("link: the Node is a zero value: get one from link.New")
	errNotConnected = errors.New("link: peer is not connected yet")
	errShutdown     = errors.New("link: the peer is shutting down")
	errNotACall     = errors.New("link: an answer to a message that is not a call: check IsCall, or use From().Send")
	errAnswered     = errors.New("link: the call has been answered already")
	errZeroRegion   = errors.New("link: the Region is nil or a zero value: get one from Node.Register")
)

// unseenError is the failure of a call that the peer's program never saw.
type unseenError struct{ cause error }

func (e unseenError) Error() string   { return fmt.Sprintf("%v; %v", e.cause, ErrNotProcessed) }
func (e unseenError) Unwrap() []error { return []error{e.cause, ErrNotProcessed} }

// RemoteError is the other side's answer to a call that it could not serve.
type RemoteError struct {
	// Code is the user's. It is 0 for an error that had none.
	Code uint32
	// Text is valid UTF-8, cut to 1 KiB. It is the peer's, so quote it when you show it.
	Text string
}

// Error quotes the text, so that it stays on one line of a log.
func (e *RemoteError) Error() string { return fmt.Sprintf("link: remote error %d: %q", e.Code, e.Text) }

// packFailure runs the error's own code, so it must not be called under a lock.
func packFailure(err error) []byte {
	failure := RemoteError{Text: err.Error()}
	var remote *RemoteError
	if errors.As(err, &remote) {
		failure.Code = remote.Code
	}
	if err == error(remote) { //nolint:errorlint // it is passed on as it is, not quoted again
		failure.Text = remote.Text
	}
	return wire.NewFailure(failure.Code, failure.Text)
}

// parseFailure takes a Failure or a TooLarge frame.
func parseFailure(kind wire.Kind, payload []byte) error {
	remote := new(RemoteError)
	remote.Code, remote.Text = wire.ParseFailure(payload)
	if kind == wire.TooLarge {
		return fmt.Errorf("link: the reply %w: %w", ErrTooLarge, remote)
	}
	return remote
}
