package contender

import (
	"context"
	"errors"
	"os"
	"runtime/debug"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/link"
)

// region is link's Read. The sender writes a message into its region and sends the key. The receiver
// fetches it and says so, and then reads its bytes while the sender writes the next, as over a socket.
type region struct {
	*node
	local    *link.Region // of data
	key      []byte
	whole    []link.Extent
	resident int64 // bytes, at Connect
}

func openRegion(ctx context.Context, s harness.Setup) (harness.End, error) {
	l, err := openLink(ctx, s)
	if err != nil {
		return nil, err
	}
	local, err := l.Register(l.data, link.Readable)
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return &region{node: l, local: local, key: local.Key(), whole: []link.Extent{{Len: len(l.data)}}}, nil
}

// Connect gives back what Go could reuse, and has the kernel forget the peak of resident memory so far.
func (r *region) Connect(addresses [][]byte) (err error) {
	debug.FreeOSMemory()
	if err = errors.Join(r.node.Connect(addresses), os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)); err == nil {
		r.resident, err = harness.MemoryStatus("VmHWM")
	}
	return err
}

func (r *region) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	t, err := r.runPlain(p, m, func(role harness.Role, n int64) error { return play(role, n, r.offer, r.fetch) })
	peak, statusErr := harness.MemoryStatus("VmHWM")
	t.Growth = max(peak-r.resident, 0)
	return t, errors.Join(err, statusErr)
}

func (r *region) offer() error {
	r.writeNext(r.data)
	fetched, err := r.peer.Call(r.ctx, 0, r.key)
	fetched.Release()
	return err
}

func (r *region) fetch() error {
	offer, err := r.Recv(r.ctx)
	if err != nil {
		return err
	}
	defer offer.Release()
	if err := r.peer.Read(r.ctx, r.local, offer.Bytes(), r.whole); err != nil {
		return err
	}
	return errors.Join(offer.Reply(r.ctx, nil), r.readNext(r.data, len(r.data)))
}
