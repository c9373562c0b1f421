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
// puts the Fence's serial number. Each machine's leader reads them all, and confirms
// the number to that machine's ranks before the second. That spares each rank a read
// of every other.
//
// Where the first fence has not brought a rank's values, the leader fetches them
// with the number. That cannot be left to Get: after the second fence, the rank may
// exit, and its daemon may drop its values.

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

// announce commits the serial number 0. A fetch waits for a rank's first commit, so
// without this one it would hang on a rank that dies before its first Fence.
func announce(lib *pmix.Client) error {
	if err := (pmixFence{lib, 0}).put(arrivedKey); err != nil {
		return err
	}
	return explain("store a value", lib.Commit())
}

// run returns nil only if every rank has called this Fence.
func (f pmixFence) run() error {
	if err := f.put(arrivedKey); err != nil {
		return err
	}
	leads := f.lib.Rank == f.lib.Leader
	err := f.wait()
	if err == nil && leads {
		err = f.confirm()
	}
	if err != nil {
		// Ranks that saw no failure wait in the second fence. This rank does not,
		// since a launcher that is ending the job never completes it.
		go func() { _ = f.lib.Fence() }()
		return err
	}
	if err := f.wait(); err != nil || leads {
		return err
	}
	if confirmed, err := readSerial(f.lib.GetLatest, f.lib.Leader, confirmedKey); confirmed == f.serial || err != nil {
		return err
	}
	return cmp.Or(f.checkArrivals(), fmt.Errorf("job: rank %d has ended or failed during the Fence", f.lib.Leader))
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
		switch arrived, err := f.arrival(rank); {
		case err != nil:
			return err
		case arrived < f.serial: // a fast rank may have put the next number already
			return fmt.Errorf("job: rank %d %w", rank, errAbsent)
		}
	}
	return nil
}

// arrival returns the number of the last Fence that a rank has called. It asks the
// rank's machine only if this one has no word of the present Fence.
func (f pmixFence) arrival(rank int) (uint64, error) {
	if arrived, err := readSerial(f.lib.GetLatest, rank, arrivedKey); arrived >= f.serial || err != nil {
		return arrived, err
	}
	return readSerial(f.lib.Fetch, rank, arrivedKey)
}

// put writes a fixed size, which libpmix's shared memory overwrites in place.
func (f pmixFence) put(key string) error {
	return explain("store a value", f.lib.Put(key, binary.BigEndian.AppendUint64(nil, f.serial)))
}

// readSerial returns the last serial number that a rank has put, or 0.
func readSerial(get func(rank int, key string, limit int) ([]byte, error), rank int, key string) (uint64, error) {
	value, err := get(rank, key, serialSize)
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
