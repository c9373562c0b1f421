package silence

import (
	"bytes"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// UCX does not show its sockets, but /proc lists the members of an epoll set.

// file is a descriptor, and the inode that tells it from a later user of its number.
type file struct {
	fd    int
	inode uint64
}

func (f file) isOpen() bool {
	var st unix.Stat_t
	return unix.Fstat(f.fd, &st) == nil && st.Ino == f.inode
}

// reader keeps its memory from one reading to the next.
type reader struct {
	text         []byte
	outer, inner []file
}

// nested lists the members of the sets in epoll. It is not complete while the
// process is out of descriptors.
func (r *reader) nested(epoll int) (_ []file, complete bool) {
	r.outer, complete = r.appendMembers(r.outer[:0], epoll)
	r.inner = r.inner[:0]
	for _, f := range r.outer {
		var ok bool
		r.inner, ok = r.appendMembers(r.inner, f.fd)
		complete = complete && ok
	}
	return r.inner, complete
}

// appendMembers reads lines such as "tfd: 12 events: 19 data: c pos:0 ino:1a2b sdev:8".
func (r *reader) appendMembers(files []file, epoll int) (_ []file, ok bool) {
	ok = r.readInfo(epoll)
	for line := range bytes.Lines(r.text) {
		if bytes.HasPrefix(line, []byte("tfd:")) {
			files = append(files, file{int(field(line, "tfd:", 10)), field(line, "ino:", 16)})
		}
	}
	return files, ok
}

func field(line []byte, name string, base int) uint64 {
	_, rest, _ := bytes.Cut(line, []byte(name))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	n, _ := strconv.ParseUint(string(digits), base, 64)
	return n
}

func (r *reader) readInfo(of int) bool {
	path := append(strconv.AppendInt(append(r.text[:0], "/proc/self/fdinfo/"...), int64(of), 10), 0)
	r.text = path[:0]
	fd, _, errno := unix.Syscall(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&path[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	if errno != 0 {
		return false
	}
	defer unix.Close(int(fd))
	for {
		r.text = slices.Grow(r.text, 1024)
		n, err := unix.Read(int(fd), r.text[len(r.text):cap(r.text)])
		if n <= 0 {
			return err == nil
		}
		r.text = r.text[:len(r.text)+n]
	}
}
