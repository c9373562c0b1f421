//go:build linux && cgo && !ucxrx_noucx

// Package proof lets two processes show each other that they share a host, a user and
// the IPC and network namespaces, and so may share memory.
//
// The proof is a System V segment that only its maker's user can open. Whoever can write
// to it could write to UCX's segments too, so what it holds is believed. The workers'
// addresses pass through it, and never over the socket. So a stranger who relays the
// handshake can at most introduce two honest processes to each other.
package proof

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/room"
)

// Host is equal for two processes that could prove it. It is only a hint, which spares others the attempt.
func Host() (string, error) {
	place, err := address.Place("ipc", "net")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(place[:], os.Geteuid()))), nil
}

type content struct {
	token   [16]byte
	host    [32]byte // the maker's
	claimed atomic.Bool
	size    atomic.Uint32
	address [address.MaxSize]byte
}

const (
	segmentSize = int(unsafe.Sizeof(content{}))
	ownerOnly   = 0o600
)

// Segment is one handshake's. It goes when both sides have closed it, or died.
type Segment struct {
	ID      int
	mem     []byte
	content *content
}

var errNoProof = errors.New("the peer has not proved that it shares this host, the user and the IPC and network namespaces")

// New makes the server's segment.
func New(host string) (*Segment, error) {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, segmentSize, ownerOnly)
	if errors.Is(err, unix.ENOSPC) {
		return nil, room.ErrSegments
	} else if err != nil {
		return nil, fmt.Errorf("make a System V segment: %w", err)
	}
	s, err := attach(id)
	_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // cannot fail for its maker
	if err == nil {
		rand.Read(s.content.token[:])
		copy(s.content.host[:], host)
	}
	return s, err
}

func attach(id int) (*Segment, error) {
	mem, err := unix.SysvShmAttach(id, 0, 0)
	if err != nil {
		return nil, fmt.Errorf("attach a System V segment: %w", err)
	}
	return &Segment{ID: id, mem: mem, content: (*content)(unsafe.Pointer(&mem[0]))}, nil
}

// Token tells the client that a segment is meant for it.
func (s *Segment) Token() []byte { return bytes.Clone(s.content.token[:]) }

// Claim is the client's side. Whatever id and token it is given, it changes no other segment.
func Claim(id int, token []byte, host string) (*Segment, error) {
	var about unix.SysvShmDesc
	_, err := unix.SysvShmCtl(id, unix.IPC_STAT, &about)
	if err != nil || int(about.Perm.Cuid) != os.Geteuid() || about.Perm.Uid != about.Perm.Cuid ||
		about.Perm.Mode&0o777 != ownerOnly || int(about.Segsz) != segmentSize {
		return nil, errNoProof
	}
	s, err := attach(id)
	if err != nil {
		return nil, err
	}
	if len(s.mem) != segmentSize || subtle.ConstantTimeCompare(token, s.content.token[:]) != 1 ||
		string(s.content.host[:]) != host || !s.content.claimed.CompareAndSwap(false, true) {
		s.Close()
		return nil, errNoProof
	}
	return s, nil
}

// Check fails unless a client has claimed the segment.
func (s *Segment) Check() error {
	if !s.content.claimed.Load() {
		return errNoProof
	}
	return nil
}

// Put leaves a worker's address for the other side.
func (s *Segment) Put(worker []byte) {
	s.content.size.Store(uint32(copy(s.content.address[:], worker)))
}

// Take removes the address, and is empty if there is none.
func (s *Segment) Take() []byte {
	return bytes.Clone(s.content.address[:min(s.content.size.Swap(0), address.MaxSize)])
}

// Close must come once.
func (s *Segment) Close() { _ = unix.SysvShmDetach(s.mem) } // cannot fail for what is attached
