package testpeer

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Resident is a process's resident memory in bytes.
func Resident(t testing.TB, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib << 10
}

// Settled is this process's resident memory, once Go has given back what it can.
func Settled(t testing.TB) int {
	debug.FreeOSMemory()
	return Resident(t, os.Getpid())
}

// CPUShare is the part of a core that a process uses over the next d.
func CPUShare(t testing.TB, pid int, d time.Duration) float64 {
	used := func() (total time.Duration) {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		require.NoError(t, err)
		require.NotEmpty(t, threads)
		for _, path := range threads {
			if stat, err := os.ReadFile(path); err == nil {
				nanos, _ := strconv.Atoi(strings.Fields(string(stat))[0])
				total += time.Duration(nanos)
			}
		}
		return total
	}
	before, start := used(), time.Now()
	time.Sleep(d)
	return float64(used()-before) / float64(time.Since(start))
}

// Descriptors lists what a process has open.
func Descriptors(t testing.TB, pid int) (targets []string) {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// Sanitized reports whether the race detector or ASan is built in.
func Sanitized() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-race" || s.Key == "-asan" })
}

// AllocsPerRun is testing's, which refuses a parallel test even in a process of its own.
func AllocsPerRun(runs uint64, f func()) uint64 {
	var before, after runtime.MemStats
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	f()
	runtime.ReadMemStats(&before)
	for range runs {
		f()
	}
	runtime.ReadMemStats(&after)
	return (after.Mallocs - before.Mallocs) / runs
}

// MappingCount is how many memory mappings a process has.
func MappingCount(t testing.TB, pid int) int {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	require.NoError(t, err)
	return bytes.Count(maps, []byte{'\n'})
}
