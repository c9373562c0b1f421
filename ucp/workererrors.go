//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Errors for errors.Is, which only workers and their endpoints give.
var (
	// ErrTruncated means that a message was larger than its buffer. UCX has
	// destroyed it, and its sender saw success.
	ErrTruncated error = ucx.Truncated
	// ErrUnreachable means that no transport leads to the peer. Where a peer's host takes no
	// connection, nothing tells whether it has gone, and the error is ErrPeerGone too.
	ErrUnreachable error = ucx.Unreachable
	// ErrRefused means that a C peer turned down the data of an active message.
	// The endpoint goes on.
	ErrRefused = engine.ErrRefused
	// ErrCanceled is the result of a receive that Cancel withdrew.
	ErrCanceled = engine.ErrCanceled
	// ErrWedged means that the worker hears nothing more over shared memory, because a
	// sender was stopped while writing to it. A worker repairs what a killed sender has
	// left, unless a C program is among its living senders.
	ErrWedged = engine.ErrWedged
)
