package link

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/ucp"
)

// Errors for errors.Is. A peer that died is ucp.ErrPeerGone; one that closed
// cleanly is io.EOF; a Close on this side is ucp.ErrClosed.
var (
	// ErrTooLarge means that a message is over the peer's MaxSize, and was not sent.
	ErrTooLarge = errors.New("message is too large")
	// ErrRefused means that the other side ended the handshake, and said why.
	ErrRefused = errors.New("refused")
	// ErrProtocol means that the other side broke link's protocol, and was dropped.
	ErrProtocol = errors.New("protocol violation")
)

var (
	errNodeClosed   = fmt.Errorf("link: node is closed: %w", ucp.ErrClosed)
	errPeerClosed   = fmt.Errorf("link: connection is closed: %w", ucp.ErrClosed)
	errZeroNode     = errors.New("link: the Node is a zero value: get one from link.New")
	errNotConnected = errors.New("link: peer is not connected yet")
)

func violation(what string) error { return fmt.Errorf("link: %w: %s", ErrProtocol, what) }
