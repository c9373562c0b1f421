package harness

import (
	"errors"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
)

// Growth measures how far the process's resident memory rises, however briefly.
type Growth struct{ start int64 }

// Start gives back what Go could reuse, and has the kernel forget the peak so far.
func (g *Growth) Start() (err error) {
	debug.FreeOSMemory()
	if err = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err == nil {
		g.start, err = peakResident()
	}
	return err
}

// Peak is in bytes above the start.
func (g *Growth) Peak() (int64, error) {
	peak, err := peakResident()
	return max(peak-g.start, 0), err
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func peakResident() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	found := peakLine.FindSubmatch(status)
	if found == nil {
		return 0, errors.Join(errors.New("/proc/self/status has no VmHWM"), err)
	}
	kib, err := strconv.ParseInt(string(found[1]), 10, 64)
	return kib << 10, err
}
