package testpeer

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Limit is something that can run out, by the name that errors must give it.
type Limit string

// The last two are shared, so they are for a test that RanApart.
const (
	Files        Limit = "ulimit -n"
	Mappings     Limit = "vm.max_map_count"
	AddressSpace Limit = "ulimit -v"
	DevShm       Limit = "/dev/shm more room"
	Segments     Limit = "kernel.shmmni"
)

// NeedsPlainBuild skips a test of a limit that a sanitizer does not survive.
func NeedsPlainBuild(t testing.TB, limit Limit) {
	if Sanitized() && (limit == Mappings || limit == AddressSpace) {
		t.Skip("a sanitizer ends the process when it cannot map memory; the plain run covers this")
	}
}

// Squeezer uses a limit up, and gives it back bit by bit. A child's service embeds
// it. A unit is a descriptor, a mapping, 1 MiB, 64 KiB or a segment.
type Squeezer struct {
	mu    sync.Mutex
	units []func() error
}

// Squeeze leaves nothing.
func (s *Squeezer) Squeeze(limit Limit, _ *bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	warmRuntime()
	s.units = make([]func() error, 0, 1<<12)
	switch limit {
	case Files:
		return s.takeFiles()
	case Mappings:
		return s.takeMappings()
	case AddressSpace:
		return s.takeAddressSpace()
	case DevShm:
		return s.takeDevShm()
	default:
		return s.takeSegments()
	}
}

// Ease gives n units back, or all if n is negative.
func (s *Squeezer) Ease(n int, _ *bool) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; n != 0 && len(s.units) > 0; n-- {
		last := len(s.units) - 1
		err = cmp.Or(err, s.units[last]())
		s.units = s.units[:last]
	}
	return err
}

// warmRuntime makes the threads and the heap that Go would die for want of.
func warmRuntime() {
	var threads sync.WaitGroup
	for range 16 {
		threads.Add(1)
		go func() {
			defer threads.Done()
			pause := unix.NsecToTimespec(int64(20 * time.Millisecond))
			_ = unix.Nanosleep(&pause, nil)
		}()
	}
	threads.Wait()
	runtime.KeepAlive(make([]byte, 64<<20))
	runtime.GC()
}

func setLimit(resource int, value uint64) error {
	var l unix.Rlimit
	if err := unix.Getrlimit(resource, &l); err != nil {
		return err
	}
	l.Cur = min(value, l.Max)
	return unix.Setrlimit(resource, &l)
}

// untilFull takes units until take fails with full.
func (s *Squeezer) untilFull(full unix.Errno, take func() (func() error, error)) error {
	for {
		giveBack, err := take()
		if errors.Is(err, full) {
			return nil
		} else if err != nil {
			return err
		}
		s.units = append(s.units, giveBack)
	}
}

func (s *Squeezer) takeFiles() error {
	return cmp.Or(setLimit(unix.RLIMIT_NOFILE, 300), s.untilFull(unix.EMFILE, func() (func() error, error) {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		return func() error { return unix.Close(fd) }, err
	}))
}

func (s *Squeezer) takeSegments() error {
	return s.untilFull(unix.ENOSPC, func() (func() error, error) {
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, 0o600)
		return func() error { _, err := unix.SysvShmCtl(id, unix.IPC_RMID, nil); return err }, err
	})
}

func (s *Squeezer) takeDevShm() error {
	const unit = 64 << 10
	file, err := os.CreateTemp("/dev/shm", "")
	if err != nil {
		return err
	}
	size := int64(0)
	return s.untilFull(unix.ENOSPC, func() (func() error, error) {
		before := size
		size += unit
		return func() error { return file.Truncate(before) }, unix.Fallocate(int(file.Fd()), 0, before, unit)
	})
}

func readNumber(path string) (int, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.Fields(string(text))[0])
}

func (s *Squeezer) takeAddressSpace() error {
	pages, err := readNumber("/proc/self/statm")
	used := uint64(pages * os.Getpagesize())
	s.units = append(s.units, func() error { return setLimit(unix.RLIMIT_AS, unix.RLIM_INFINITY) })
	for mib := uint64(1024); mib > 0; mib-- {
		s.units = append(s.units, func() error { return setLimit(unix.RLIMIT_AS, used+mib<<20) })
	}
	return cmp.Or(err, setLimit(unix.RLIMIT_AS, used))
}

// takeMappings cuts one mapping into many. Go's runtime needs a few to live.
func (s *Squeezer) takeMappings() error {
	const forGo, sweepable = 8, 4000
	most, err := readNumber("/proc/sys/vm/max_map_count")
	if err != nil {
		return err
	}
	page := os.Getpagesize()
	mem, err := unix.Mmap(-1, 0, (most+2)*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return err
	}
	// Each readable page between two others makes two mappings.
	cut := 0
	protect := func(prot int) error { return unix.Mprotect(mem[(2*cut+1)*page:][:page], prot) }
	s.units = append(s.units, func() error { return unix.Munmap(mem) })
	join := func() error { cut--; return protect(unix.PROT_NONE) }
	for range sweepable / 2 {
		s.units = append(s.units, join, func() error { return nil })
	}
	for protect(unix.PROT_READ) == nil {
		cut++
	}
	for range forGo / 2 {
		err = cmp.Or(err, join())
	}
	return err
}
