// Package contender implements contest.End for the contenders written in Go.
package contender

import (
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/cloop"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
)

// ucxTransports are UCX's names.
var ucxTransports = map[contest.Transport]string{contest.SHM: "sm", contest.TCP: "tcp"}

// Open is a contest.Opener. A new contender needs a case here and rows in
// package compare.
func Open(e contest.Entry, seat int) (contest.End, error) {
	switch e.Contender {
	case contest.Reserve, contest.Grow, contest.Fixed, contest.Probe:
		return openPool(e, seat)
	case contest.NetConn:
		return openSocket(e, seat)
	case contest.CLoop:
		return cloop.Open(e, seat, ucxTransports[e.Transport])
	}
	return nil, fmt.Errorf("no contender is called %q", e.Contender)
}
