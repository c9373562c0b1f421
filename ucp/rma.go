//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"bytes"
	"context"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/engine"
)

// Key names memory that peers may put to and get from: UCX's own key, with the
// memory's address and size, in an envelope that lets Endpoint.Remote refuse a
// damaged one. UCX itself would crash. Pass it on as opaque bytes.
//
// The checksum guards against accidents. It does not guard against forgery.
type Key []byte

// Expose lets the peers of c's workers read and write all of b, until b or c is
// closed. It needs Config.RMA; read its warning.
//
// Close b only when the peers have flushed and will not use the key again. Nothing
// revokes it: a late put or get may corrupt this process, or crash it.
func (c *Context) Expose(b *Buffer) (Key, error) { return c.engine().Expose(b.engine()) }

// NewSharedBuffer is NewBuffer for memory that is meant for Expose. UCX allocates it,
// all at once, where peers on this host can mostly reach it without this process's help.
// It keeps UCX's context, and so a few descriptors, until its own Close.
func (c *Context) NewSharedBuffer(size int) (*Buffer, error) {
	b, err := c.engine().NewSharedBuffer(size)
	return (*Buffer)(b), err
}

// KeyFromNative wraps the bytes of a C peer's ucp_rkey_pack, for the size bytes at
// start in its process. They must be trusted, as FromNative's are.
func KeyFromNative(native []byte, start uint64, size int) Key {
	return address.SealKey(address.KeyHeader{Address: start, Size: uint64(size)}, native)
}

// Native gives what a C peer passes to ucp_ep_rkey_unpack, and the address and size
// of the memory. If k is damaged, all are zero.
func (k Key) Native() (native []byte, start uint64, size int) {
	h, native, err := address.OpenKey(k)
	if err != nil {
		return nil, 0, 0
	}
	return bytes.Clone(native), h.Address, int(h.Size)
}

// Remote is a peer's memory, as one endpoint reaches it.
type Remote engine.Remote

func (r *Remote) engine() *engine.Remote { return (*engine.Remote)(r) }

// Remote opens the memory that ep's peer has exposed under k. It needs Config.RMA.
//
// It waits until the peer has answered the connection. Unless Connect has seen that
// the peer has RMA too, it also gets one byte, for up to ConnectTimeout.
func (ep *Endpoint) Remote(ctx context.Context, k Key) (*Remote, error) {
	r, err := ep.engine().Remote(ctx, k)
	return (*Remote)(r), err
}

// Size is how many bytes there are.
func (r *Remote) Size() int { return r.engine().Size() }

// StartPut starts writing the n bytes of b at off to the peer's memory at at. Its
// Request ends when b may be changed again. The bytes are in place, and ordered before
// later messages, puts and gets, only once the endpoint's Flush has returned.
func (r *Remote) StartPut(at int, b *Buffer, off, n int) (Request, error) {
	request, err := r.engine().Start(true, at, engine.Part{Buffer: b.engine(), Offset: off, Len: n})
	return Request(request), err
}

// StartGet starts reading n bytes of the peer's memory at at into b at off. They are
// there once its Request, or the endpoint's Flush, has ended.
func (r *Remote) StartGet(at int, b *Buffer, off, n int) (Request, error) {
	request, err := r.engine().Start(false, at, engine.Part{Buffer: b.engine(), Offset: off, Len: n})
	return Request(request), err
}

// Close frees the key, as closing the worker does. Puts and gets in flight go on.
func (r *Remote) Close() error { return r.engine().Close() }
