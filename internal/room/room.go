// Package room measures what is left of the limits of this process, and names the
// one that is in the way. At a limit UCX may abort, and Go's runtime does, so
// callers ask first and leave something to spare. Asking takes nothing.
package room

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Need is an amount of each resource.
type Need struct {
	Descriptors int
	Mappings    int
	Bytes       int // of address space
}

// Spare is what every set-up leaves for the connections that exist, for UCX's own
// thread and for Go's runtime.
var Spare = Need{Descriptors: 8, Mappings: 1024, Bytes: 48 << 20}

// These wrap the errno that the limit gives, and say how to raise it.
var (
	ErrDescriptors  = fmt.Errorf("%w: raise the descriptor limit (ulimit -n)", unix.EMFILE)
	ErrMappings     = fmt.Errorf("%w: the process has too many memory mappings: raise vm.max_map_count", unix.ENOMEM)
	ErrAddressSpace = fmt.Errorf("%w: raise the address-space limit (ulimit -v)", unix.ENOMEM)
)

// ErrSegments is for ENOSPC from shmget, whose own text would mislead.
var ErrSegments = errors.New("the System V segments are used up: raise kernel.shmmni or kernel.shmall")

// Check fails unless the process can take need, and then still has spare.
func Check(need, spare Need) error {
	if need.Mappings+spare.Mappings > 0 && mappings.inDoubt(need.Mappings+spare.Mappings) {
		mappings.count()
	}
	return Estimate(need, spare)
}

// Estimate is Check for a caller that may hold a lock. It never counts the mappings
// itself, which takes up to 30 ms, but goes by the last count.
func Estimate(need, spare Need) error {
	switch {
	case !hasDescriptors(need.Descriptors + spare.Descriptors):
		return ErrDescriptors
	case !hasAddressSpace(need.Bytes + spare.Bytes):
		return ErrAddressSpace
	case !mappings.take(need.Mappings, spare.Mappings):
		return ErrMappings
	}
	return nil
}

// Measure is Check after a failure, when an estimate will not do.
func Measure(need Need) error {
	mappings.count()
	return Estimate(Need{}, need)
}

func limit(resource int) uint64 {
	l := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, &l) // fails only for an unknown resource
	return l.Cur
}

// hasDescriptors looks for n free numbers from the limit down, where they mostly are.
func hasDescriptors(n int) bool {
	if n == 0 {
		return true
	}
	var batch [256]unix.PollFd
	for next := int32(min(limit(unix.RLIMIT_NOFILE), 1<<30)); next > 0 && n > 0; {
		fds := batch[:min(len(batch), int(next))]
		for i := range fds {
			next--
			fds[i] = unix.PollFd{Fd: next}
		}
		_, _ = unix.Poll(fds, 0) // one that finds a free number is never interrupted
		for _, fd := range fds {
			if fd.Revents&unix.POLLNVAL != 0 {
				n--
			}
		}
	}
	return n <= 0
}

func hasAddressSpace(n int) bool {
	most := limit(unix.RLIMIT_AS)
	return most == unix.RLIM_INFINITY || uint64(firstNumber("/proc/self/statm")*os.Getpagesize()+n) <= most
}

// firstNumber is 0 if the file cannot be read.
func firstNumber(path string) int {
	text, _ := os.ReadFile(path)
	first, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	n, _ := strconv.Atoi(first)
	return n
}
