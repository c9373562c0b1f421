//go:build ucxrx_pmix

package job

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/pmix"
)

// A PMIx server stops waiting for a rank that it has lost, and may report success
// to the others. So each Fence is two of libpmix's. Before the first, every rank
// puts the Fence's serial number. Rank 0 reads them all, and confirms the number
// before the second. That makes two reads for each rank, where ranks that all
// checked each other would make as many as the square of the job's size.

// Each serial number replaces the last under the same key, so the store does not
// grow. No key from hashKey has a dot.
const (
	arrivedKey   = "ucxrx.arrived"
	confirmedKey = "ucxrx.confirmed"
	serialSize   = 8
)

// pmixFence is one Fence of a job, numbered from 1.
type pmixFence struct {
	lib    *pmix.Client
	serial uint64
}

// run returns nil only if every rank has called this Fence.
func (f pmixFence) run() error {
	if err := f.put(arrivedKey); err != nil {
		return err
	}
	err := f.wait()
	if err == nil && f.lib.Rank == 0 {
		err = f.confirm()
	}
	if err != nil {
		// Ranks that saw no failure wait in the second fence. This rank does not,
		// since a launcher that is ending the job never completes it.
		go func() { _ = f.lib.Fence() }()
		return err
	}
	if err := f.wait(); err != nil || f.lib.Rank == 0 {
		return err
	}
	if confirmed, err := f.get(0, confirmedKey); confirmed == f.serial || err != nil {
		return err
	}
	return cmp.Or(f.checkArrivals(), errors.New("job: rank 0 has ended or failed during the Fence"))
}

// wait is one fence of libpmix. If that fails, it names the missing rank if it can.
func (f pmixFence) wait() error {
	err := explain("end the Fence", f.lib.Fence())
	if err == nil || errors.Is(err, ErrLauncherGone) {
		return err
	}
	if absent := f.checkArrivals(); errors.Is(absent, errAbsent) {
		return absent
	}
	return fmt.Errorf("%w; a rank may have ended during the Fence", err)
}

func (f pmixFence) confirm() error {
	if err := f.checkArrivals(); err != nil {
		return err
	}
	return f.put(confirmedKey)
}

var errAbsent = errors.New("has ended without calling Fence")

// checkArrivals names the first rank that has not called this Fence.
func (f pmixFence) checkArrivals() error {
	for rank := range f.lib.Size {
		if rank == f.lib.Rank {
			continue
		}
		switch arrived, err := f.get(rank, arrivedKey); {
		case err != nil:
			return err
		case arrived == 0:
			return fmt.Errorf("job: rank %d %w, or the launcher does not pass on its values", rank, errAbsent)
		case arrived < f.serial: // a fast rank may have put the next number already
			return fmt.Errorf("job: rank %d %w", rank, errAbsent)
		}
	}
	return nil
}

// put writes a fixed size, which libpmix's shared memory overwrites in place.
func (f pmixFence) put(key string) error {
	return explain("store a value", f.lib.Put(key, binary.BigEndian.AppendUint64(nil, f.serial)))
}

// get returns the last serial number that a rank has put, or 0.
func (f pmixFence) get(rank int, key string) (uint64, error) {
	value, err := f.lib.GetLatest(rank, key, serialSize)
	if errors.Is(err, pmix.ErrNotFound) {
		return 0, nil
	}
	if err == nil && len(value) != serialSize {
		err = pmix.ErrValue
	}
	if err != nil {
		return 0, explain("get a value", err)
	}
	return binary.BigEndian.Uint64(value), nil
}
