// Package lifeline shows a worker's end at once to its peers on this machine.
//
// Over shared memory UCX only polls whether the peer's process exists. It misses zombies, workers that are
// closed in a living process, and deaths during wire-up. So each worker holds the only write end of a pipe,
// and a peer with a read end sees the hang-up. The peer gets that from an abstract Unix socket, which works
// across PID namespaces and needs no file. Until the worker has answered there, that connection hangs up too.
package lifeline

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/evloop"
)

// Name finds a lifeline within its network namespace. It is part of the address format.
type Name uint64

func (n Name) socket() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@ucxrx-lifeline-%016x", uint64(n))}
}

func newSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
}

// Lifeline is the worker's side.
type Lifeline struct {
	Name Name

	listener int
	pipe     [2]int
	watch    *evloop.Watch
}

// New answers peers on loop, until Close.
func New(loop *evloop.Loop) (_ *Lifeline, err error) {
	l := &Lifeline{Name: Name(rand.Uint64()), listener: -1, pipe: [2]int{-1, -1}}
	defer func() {
		if err != nil {
			l.closeFiles()
		}
	}()
	if l.listener, err = newSocket(); err != nil {
		return nil, err
	}
	err = errors.Join(unix.Pipe2(l.pipe[:], unix.O_CLOEXEC), unix.Bind(l.listener, l.Name.socket()), unix.Listen(l.listener, unix.SOMAXCONN))
	if err != nil {
		return nil, err
	}
	// Without a free descriptor, a level would report the same peer for ever.
	l.watch, err = loop.Add(l.listener, evloop.Read|evloop.Edge, func(evloop.Events) { l.answer() })
	return l, err
}

// answer is bounded by the length of the socket's queue, so that the loop has time for other work.
func (l *Lifeline) answer() {
	for range unix.SOMAXCONN {
		peer, _, err := unix.Accept4(l.listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err != nil {
			return
		}
		if unix.Sendmsg(peer, []byte{0}, unix.UnixRights(l.pipe[0]), nil, unix.MSG_NOSIGNAL) != nil {
			_ = unix.Send(peer, []byte{0}, unix.MSG_NOSIGNAL) // a bare hang-up would pass for the worker's end
		}
		_ = unix.Close(peer)
	}
}

// Close hangs up. It waits for the loop, so the caller must hold no lock that a handler there waits for.
func (l *Lifeline) Close() {
	<-l.watch.Remove()
	l.closeFiles()
}

func (l *Lifeline) closeFiles() {
	for _, fd := range []int{l.listener, l.pipe[0], l.pipe[1]} {
		_ = unix.Close(fd) // refused for one that was never made
	}
}

// ErrNone means that this network namespace has no such lifeline, or no longer.
var ErrNone = errors.New("there is no such lifeline")

// Open gives a descriptor for Follow, and the worker's user.
func Open(name Name) (fd, user int, err error) {
	if fd, err = newSocket(); err != nil {
		return -1, 0, err
	}
	var owner *unix.Ucred
	if err = unix.Connect(fd, name.socket()); err == nil {
		owner, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	}
	if err == nil {
		return fd, int(owner.Uid), nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, unix.ECONNREFUSED) {
		err = ErrNone
	}
	return -1, 0, err
}

// Follow is for a descriptor that has become readable, which the caller then closes. Unless the worker
// has gone, it gives the one to wait on next. That is -1 if either process had no room for it.
func Follow(fd int) (next int, gone bool) {
	const descriptorSize = 4
	control := make([]byte, unix.CmsgSpace(descriptorSize))
	n, controlSize, _, _, err := unix.Recvmsg(fd, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil || n == 0 {
		return -1, true // the pipe refuses the call, and becomes readable only by its hang-up
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], false
		}
	}
	return -1, false
}
