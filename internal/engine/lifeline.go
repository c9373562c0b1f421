package engine

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/lifeline"
)

var errWorkerGone = fmt.Errorf("ucp: %w: its worker was closed or its process ended", ErrPeerGone)

// watchLifeline takes the descriptor over. Without one, only UCX's keepalives show the peer's end.
func (ep *Endpoint) watchLifeline(fd int) (err error) {
	if fd < 0 {
		return nil
	}
	follow := ep.w.forLoop(ep.followLifeline)
	ep.lifelineFD = fd
	if ep.lifeline, err = ep.w.context.loop.Add(fd, evloop.Read|evloop.OneShot, func(evloop.Events) { follow() }); err != nil {
		_ = unix.Close(fd)
	}
	return err
}

func (ep *Endpoint) followLifeline() {
	if ep.state == disconnected {
		return
	}
	next, gone := lifeline.Follow(ep.lifelineFD)
	if gone {
		ep.w.settle() // what the peer wrote before it went is still good
		ep.end(broken, errWorkerGone)
		return
	}
	ep.dropLifeline()
	_ = ep.watchLifeline(next) // the peer lives, so the endpoint goes on even without
}

func (ep *Endpoint) dropLifeline() {
	if ep.lifeline != nil {
		ep.lifeline.Remove()
		_ = unix.Close(ep.lifelineFD)
		ep.lifeline = nil
	}
}
