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
	ep       *Endpoint
	address  uint64
	size     int
	overRDMA bool
	imitated bool // by messages, since neither a device nor shared memory reaches it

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
		err = header.CheckPeer(ep.owner)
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
	ep.updateTransports()
	r.overRDMA = ep.overRDMA
	r.imitated = !ep.overRDMA && !unpacked.Mapped(r.address)
	w.remotes[r] = struct{}{}
	return r, nil
}

// checkServed gets one byte, unless the peer is known to have RMA or a device does
// the work. A peer without RMA ignores puts and gets, and a flush would wait for ever.
func (r *Remote) checkServed(ctx context.Context) error {
	ep := r.ep
	if ep.owner != 0 || ep.servesRMA.Load() || r.size == 0 || r.overRDMA {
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
	defer b.Close() // if the get is still in flight, its end frees the buffer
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
	b := part.Buffer
	p, err := b.slice(part.Offset, part.Len)
	if err != nil {
		return Request{}, err
	}
	if !put && b.ReadOnly() {
		return Request{}, errReadOnly
	}
	if err := b.Borrow(); err != nil {
		return Request{}, err
	}
	w := ep.w
	w.mu.Lock()
	defer w.mu.Unlock()
	o, err := r.access(put, at, b, p)
	request := Request{}
	if o == nil {
		b.GiveBack()
	} else {
		o.buffers, o.remote = append(o.buffers, b), r
		r.users++
		request = Request{w: w, op: o, gen: o.gen}
	}
	if put && r.imitated && err == nil {
		w.takeAcknowledgements()
	}
	return request, err
}

// access returns its op if that is in flight.
func (r *Remote) access(put bool, at int, b *Buffer, p []byte) (*op, error) {
	ep := r.ep
	if r.closed {
		return nil, errRemoteClosed
	}
	o, err := ep.admit()
	if err != nil || len(p) == 0 {
		return nil, err
	}
	registration, ok := ep.w.context.pinned(b)
	if !ok {
		return nil, errNotPinned
	}
	return ep.begun(o, opSend, ep.c.Access(o.c, put, p, registration, r.key, r.address+uint64(at)))
}

// takeAcknowledgements follows an imitated put. The peer answers each segment, and each
// answer would wake the loop, to fight for the lock. So the caller polls, for several at once.
func (w *Worker) takeAcknowledgements() {
	const pollEvery = 16
	w.visit()
	if w.polls%pollEvery == 0 {
		w.progress(0, ucx.First)
	}
	w.leave()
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

// destroyKeys comes before UCX's endpoint goes, which its keys must not outlive. Without failure
// detection that endpoint stays for as long as an op is under way, and so does the op's key.
func (ep *Endpoint) destroyKeys() {
	for r := range ep.w.remotes {
		if r.ep == ep && (ep.cfg.DetectFailure || r.users == 0) {
			r.destroy()
		}
	}
}

// destroy may come twice, since an endpoint or a worker that ends calls it without waiting for Close.
func (r *Remote) destroy() {
	remotes := r.ep.w.remotes
	if _, live := remotes[r]; live {
		r.key.Destroy()
		delete(remotes, r)
	}
}
