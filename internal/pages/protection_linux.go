package pages

import (
	"bufio"
	"bytes"
	"os"
	"strconv"
	"unsafe"
)

// Protection finds p among the process's mappings, since a wrong guess would be a
// fault, at a moment of a peer's choosing.
func Protection(p []byte) (readOnly bool, err error) {
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return false, err
	}
	defer maps.Close()
	start := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(p))))
	checked, end := start, start+uint64(len(p))
	lines := bufio.NewScanner(maps)
	lines.Buffer(make([]byte, 1024), 1<<20) // the kernel writes no more lines than are asked for
	for checked < end && lines.Scan() {
		m := parseMapping(lines.Bytes())
		if m.end <= checked {
			continue
		}
		if m.start > checked || !m.readable {
			break
		}
		checked, readOnly = m.end, readOnly || !m.writable
	}
	if err = lines.Err(); err == nil && checked < end {
		err = unreadableAt(int(checked - start))
	}
	return readOnly, err
}

type mapping struct {
	start, end         uint64
	readable, writable bool
}

// parseMapping takes a line such as "7f00-7f20 rw-p ...".
func parseMapping(line []byte) (m mapping) {
	start, line, _ := bytes.Cut(line, []byte("-"))
	end, rights, _ := bytes.Cut(line, []byte(" "))
	m.start, _ = strconv.ParseUint(string(start), 16, 64)
	m.end, _ = strconv.ParseUint(string(end), 16, 64)
	m.readable, m.writable = bytes.HasPrefix(rights, []byte("r")), bytes.HasPrefix(rights, []byte("rw"))
	return m
}
