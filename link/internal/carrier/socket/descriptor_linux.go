package socket

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/silence"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

// descriptor is a socket outside Go's netpoller. None of its system calls blocks, so they
// do not tell Go's scheduler, whose monitor thread would wake up.
type descriptor struct {
	number   int
	readable bool // as far as is known; a read that leaves room clears it
}

// canPoll is false for a wrapper of the program's, whose Read and Write must be called.
func canPoll(socket net.Conn) bool {
	switch s := socket.(type) {
	case *net.TCPConn:
		return true
	case *net.UnixConn:
		return s.LocalAddr().Network() == "unix"
	}
	return pollableBeneath(socket) != nil
}

// takeOver takes one that canPoll out of the netpoller, by closing it and keeping a duplicate.
func takeOver(socket net.Conn, buffers *recycle.Pool) (*descriptor, stream, error) {
	plain := carrier.SocketOf(socket)
	raw, err := plain.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	d := new(descriptor)
	closed := raw.Control(func(fd uintptr) { d.number, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if errors.Is(err, unix.EMFILE) {
		err = room.ErrDescriptors
	}
	if err = errors.Join(err, closed); err != nil {
		return nil, nil, err
	}
	_ = plain.Close() // the duplicate keeps the socket open
	if secure, ok := socket.(*tls.Conn); ok {
		return d, newTLSStream(secure, d, buffers), nil
	}
	return d, d, nil
}

// ready does not take the socket's lock in the kernel, as a read would against what is arriving.
func (d *descriptor) ready(toWrite bool) (ready evloop.Events) {
	fd := unix.PollFd{Fd: int32(d.number), Events: unix.POLLIN}
	if toWrite {
		fd.Events |= unix.POLLOUT
	}
	var noWait unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fd)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	if fd.Revents&^unix.POLLOUT != 0 {
		ready |= evloop.Read
	}
	if fd.Revents&^unix.POLLIN != 0 {
		ready |= evloop.Write
	}
	return ready
}

func (d *descriptor) read(spans [][]byte) (int, error) {
	n, errno := d.transfer(unix.SYS_RECVFROM, unix.SYS_RECVMSG, spans)
	d.readable = errno == unix.EINTR || errno == 0 && n == iov.Size(spans)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (d *descriptor) write(spans [][]byte) (n int, full bool, err error) {
	n, errno := d.transfer(unix.SYS_SENDTO, unix.SYS_SENDMSG, spans)
	switch errno {
	case 0:
		return n, n < iov.Size(spans), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, true, nil
	}
	return 0, false, errno
}

// transfer makes the first system call for one span, and else the second. No span is empty.
func (d *descriptor) transfer(one, several uintptr, spans [][]byte) (int, unix.Errno) {
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if len(spans) == 1 {
		n, _, errno := unix.RawSyscall6(one, uintptr(d.number), uintptr(unsafe.Pointer(&spans[0][0])), uintptr(len(spans[0])), flags, 0, 0)
		return int(n), errno
	}
	var vector [mostSpans]unix.Iovec
	for i, span := range spans {
		vector[i].Base = &span[0]
		vector[i].SetLen(len(span))
	}
	message := unix.Msghdr{Iov: &vector[0]}
	message.SetIovlen(len(spans))
	n, _, errno := unix.RawSyscall(several, uintptr(d.number), uintptr(unsafe.Pointer(&message)), flags)
	return int(n), errno
}

func (d *descriptor) unread() bool      { return false }
func (d *descriptor) inMidRecord() bool { return false }
func (d *descriptor) unwritten() bool   { return false }
func (d *descriptor) close()            { _ = unix.Close(d.number) } // it is closed whatever the result

// hostSilence finds a host that has stopped answering. Keepalive does so only while nothing is in flight.
type hostSilence struct{ silence.Socket }

func (s *hostSilence) check(fd int, period time.Duration) (unconfirmed, silent bool) {
	return s.Check(fd, period)
}
