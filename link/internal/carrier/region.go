package carrier

import (
	"fmt"
	"net"

	"github.com/ucxrx/ucxrx/internal/pages"
)

// Region is memory of the program's that a node has made known to its carriers.
type Region interface {
	ReadOnly() bool
	// Borrow counts a chunk as using the memory, until GiveBack. It fails after Close.
	Borrow() error
	GiveBack()
	// Close refuses further chunks. It fails while one is using the memory.
	Close() error
	Closed() bool
	// Returned is closed after Close, once no chunk uses the memory.
	Returned() <-chan struct{}
}

// plainRegion is the Region of a node without UCX.
type plainRegion struct {
	readOnly bool
	users    pages.Users
	returned chan struct{}
}

// NewRegion makes p a region that no device knows.
func NewRegion(p []byte) (Region, error) {
	readOnly, err := pages.Protection(p)
	if err != nil {
		return nil, err
	}
	return &plainRegion{readOnly: readOnly, returned: make(chan struct{})}, nil
}

func (r *plainRegion) ReadOnly() bool            { return r.readOnly }
func (r *plainRegion) Closed() bool              { return r.users.Closed() }
func (r *plainRegion) Returned() <-chan struct{} { return r.returned }

func (r *plainRegion) Borrow() error {
	if !r.users.Add() {
		return net.ErrClosed
	}
	return nil
}

func (r *plainRegion) GiveBack() {
	if r.users.Done() {
		close(r.returned)
	}
}

func (r *plainRegion) Close() error {
	switch users, first := r.users.Close(); {
	case users > 0:
		return fmt.Errorf("link: the region is in use by %d chunks", users)
	case first:
		close(r.returned)
	}
	return nil
}
