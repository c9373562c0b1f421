package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Remote is a peer's memory, as one endpoint reaches it.
type Remote struct {
	ep      *Endpoint
	address uint64
	size    int

	// Guarded by the worker's lock.
	key    ucx.Key
	users  int // ops that UCX has yet to end
	closed bool
}

var (
	errZeroRemote   = zeroError("Remote", "Endpoint.Remote")
	errRemoteClosed = closedError("remote memory")
	errStaleKey     = errors.New("the peer has closed the buffer or has gone: get a new key")
	errNotPinned    = errors.New("ucp: the RDMA device cannot use the buffer, which is read-only or over ulimit -l: " +
		"raise that, or copy through one from NewBuffer")
)

// Remote checks a key and unpacks it.
func (ep *Endpoint) Remote(ctx context.Context, key []byte) (*Remote, error) {
	if ep.w.context.owner == 0 {
		return nil, errNoRMA
	}
	header, native, err := address.OpenKey(key)
	if err == nil {
		err = header.CheckPeer(ep.features)
	}
	if err != nil {
		return nil, err
	}
	r, err := ep.unpack(ctx, header, native)
	if err != nil {
		return nil, err
	}
	if err := r.checkServed(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (ep *Endpoint) unpack(ctx context.Context, header address.KeyHeader, native []byte) (*Remote, error) {
	w := ep.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if !ep.wired { // UCX fits the key to the lanes, which the wire-up may change
		if err := ep.awaitAnswer(ctx); err != nil {
			return nil, err
		}
	}
	if ep.state != open {
		return nil, ep.cause
	}
	unpacked, result := ep.c.Unpack(native)
	if result.Status != ucx.OK {
		return nil, setupError("open key", result.Status, result.Log, errStaleKey)
	}
	r := &Remote{ep: ep, key: unpacked, address: header.Address, size: int(header.Size)}
	w.remotes[r] = struct{}{}
	return r, nil
}

// checkServed gets one byte, unless the peer is known to have RMA or a device does
// the work. A peer without RMA ignores puts and gets, and a flush would wait for ever.
func (r *Remote) checkServed(ctx context.Context) error {
	ep := r.ep
	if ep.features != nil || ep.servesRMA.Load() || r.size == 0 || ep.usesDevice() {
		return nil
	}
	if limit := cmp.Or(ep.cfg.ConnectTimeout, DefaultConnectTimeout); limit > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	b, err := ep.w.context.NewBuffer(1)
	if err != nil {
		return err
	}
	defer b.Close() // or the get does
	request, err := r.Start(false, 0, Part{Buffer: b, Len: 1})
	if err == nil {
		err = request.Wait(ctx)
	}
	if err != nil && errors.Is(err, ctx.Err()) {
		return fmt.Errorf("ucp: %w: the peer has not answered a get: it is stopped, or lacks Config.RMA or in C "+
			"UCP_FEATURE_RMA: set that, and connect again", err)
	}
	ep.servesRMA.Store(err == nil)
	return err
}

func (ep *Endpoint) usesDevice() bool {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	ep.updateTransports()
	return ep.overRDMA
}

// Size is how many bytes the key covers.
func (r *Remote) Size() int { return r.size }

// Start puts part at offset at, or else gets it from there.
func (r *Remote) Start(put bool, at int, part Part) (Request, error) {
	ep := r.ep
	if ep == nil {
		return Request{}, errZeroRemote
	}
	if at < 0 || part.Len < 0 || part.Len > r.size-at {
		return Request{}, fmt.Errorf("ucp: offset %d and length %d lie outside the peer's %d bytes", at, part.Len, r.size)
	}
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	o, err := r.admit(put, part)
	if err != nil {
		return Request{}, err
	}
	s := ucx.OK
	if part.Len > 0 {
		s = ep.c.Access(o.c, put, r.key, r.address+uint64(at))
	}
	if s != ucx.InProgress {
		o.giveBack()
	}
	o, err = ep.begun(o, opSend, s)
	if o == nil {
		return Request{}, err
	}
	o.remote = r
	r.users++
	return Request{w: ep.w, op: o, gen: o.gen}, nil
}

func (r *Remote) admit(put bool, part Part) (*op, error) {
	if r.closed {
		return nil, errRemoteClosed
	}
	o, err := r.ep.admitParts([]Part{part})
	switch {
	case err != nil:
		return nil, err
	case !put && part.Buffer.ReadOnly():
		err = errReadOnly
	case !r.ep.w.canPin(o):
		err = errNotPinned
	default:
		return o, nil
	}
	o.giveBack()
	return nil, err
}

// Close leaves the key to the last op that uses it.
func (r *Remote) Close() error {
	if r.ep == nil {
		return errZeroRemote
	}
	r.ep.w.mu.Lock()
	defer r.ep.w.mu.Unlock()
	r.closed = true
	if r.users == 0 {
		r.destroy()
	}
	return nil
}

func (r *Remote) giveBack() {
	r.users--
	if r.closed && r.users == 0 {
		r.destroy()
	}
}

// destroy may come twice: the worker's does not wait for the ops.
func (r *Remote) destroy() {
	remotes := r.ep.w.remotes
	if _, live := remotes[r]; live {
		r.key.Destroy()
		delete(remotes, r)
	}
}
