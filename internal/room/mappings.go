package room

import (
	"bytes"
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// freshFor is how long a count of the mappings is believed.
const freshFor = time.Second

// mappingCount is the last count of the free mappings, and what has been taken since.
type mappingCount struct {
	mu          sync.Mutex // never held while counting
	free, taken int
	counted     time.Time
	refreshing  bool
}

var mappings mappingCount

// inDoubt reports that only a new count can say whether n are free.
func (m *mappingCount) inDoubt(n int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.free-m.taken < n || time.Since(m.counted) > freshFor
}

// take refuses only on the strength of a fresh count. It has the next one made in the
// background, well before the last is used up.
func (m *mappingCount) take(n, spare int) bool {
	if n+spare == 0 {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fresh := time.Since(m.counted) <= freshFor
	if !m.refreshing && (!fresh || 2*(m.taken+n) > m.free-spare) {
		m.refreshing = true
		go m.refresh()
	}
	if fresh && m.free-m.taken < n+spare {
		return false
	}
	m.taken += n
	return true
}

func (m *mappingCount) refresh() {
	m.count()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refreshing = false
}

func (m *mappingCount) count() {
	m.mu.Lock()
	before := m.taken
	m.mu.Unlock()
	most, used := firstNumber("/proc/sys/vm/max_map_count"), countLines("/proc/self/maps")
	if most == 0 || used == 0 {
		most = math.MaxInt32 // out of descriptors, which is no reason to refuse memory
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.free, m.taken, m.counted = most-used, max(m.taken-before, 0), time.Now()
}

// countLines takes no memory for the text, which may be megabytes when none is left.
func countLines(path string) (lines int) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	var text [4096]byte
	for {
		n, _ := unix.Read(fd, text[:])
		if n <= 0 {
			return lines
		}
		lines += bytes.Count(text[:n], []byte{'\n'})
	}
}
