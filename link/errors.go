package link

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/ucp"
)

// Errors for errors.Is. A peer that died is ucp.ErrPeerGone; one that closed
// cleanly is io.EOF; a Close on this side is ucp.ErrClosed.
var (
	// ErrTooLarge means that a message or a reply is over its receiver's MaxSize,
	// and was not sent. If a call's reply was, the error is a *RemoteError too.
	ErrTooLarge = errors.New("message is too large")
	// ErrRefused means that the other side ended the handshake, and said why.
	ErrRefused = errors.New("refused")
	// ErrProtocol means that the other side broke link's protocol, and was dropped.
	ErrProtocol = errors.New("protocol violation")
	// ErrNotProcessed means that the peer's program never saw a call, and never
	// will. It is safe to send it again, to that server or another.
	ErrNotProcessed = errors.New("the call was not processed")
	// ErrAccess means that a transfer's key is unknown or revoked, that an extent is out
	// of bounds, or that the region or its memory does not allow it.
	ErrAccess = errors.New("access denied")
)

var (
	errNodeClosed   = fmt.Errorf("link: node is closed: %w", ucp.ErrClosed)
	errPeerClosed   = fmt.Errorf("link: connection is closed: %w", ucp.ErrClosed)
	errZeroNode     = errors.New("link: the Node is a zero value: get one from link.New")
	errNotConnected = errors.New("link: peer is not connected yet")
	errShutdown     = errors.New("link: the peer is shutting down")
	errNotACall     = errors.New("link: an answer to a message that is not a call: check IsCall, or use From().Send")
	errAnswered     = errors.New("link: the call has been answered already")
	errOldCaller    = fmt.Errorf("link: the caller's ucxrx cannot take an error: use Reply, or upgrade it: %w", errors.ErrUnsupported)
	errOldOwner     = fmt.Errorf("link: the peer's ucxrx has no regions: send it messages, or upgrade it: %w", errors.ErrUnsupported)
	errRegionClosed = fmt.Errorf("link: the local region is closed: %w", ucp.ErrClosed)
	errZeroRegion   = errors.New("link: the Region is nil or a zero value: get one from Node.Register")
)

// unseenError is the failure of a call that the peer's program never saw.
type unseenError struct{ cause error }

func (e unseenError) Error() string   { return fmt.Sprintf("%v; %v", e.cause, ErrNotProcessed) }
func (e unseenError) Unwrap() []error { return []error{e.cause, ErrNotProcessed} }

func violation(what string) error { return fmt.Errorf("link: %w: %s", ErrProtocol, what) }

func accessError(why string) error { return fmt.Errorf("link: %w: %s", ErrAccess, why) }
