//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// lane is a worker and its receive queue. RDMA peers share one. A shared-memory peer
// has its own, because while it is stopped it can wedge the worker that it writes to.
// A lane gives each connection's number out once, and closes with its last connection.
//
// UCX pairs the endpoints of two workers in the order of their making, and the end
// of one fails its partner. So two lanes connect once at most. The client sees to
// that, as it learns the server's lane before it chooses its own; and since a lane
// either dials or serves, nobody else decides for that pair.
type lane struct {
	network *Network
	worker  *engine.Worker
	wear    atomic.Int64

	// Guarded by the network's lock.
	users, numbered uint32
	dialed          map[uint64]bool // hashes of addresses; nil if the lane serves

	// Guarded by the worker's lock.
	conns  map[uint32]*Conn
	recent *Conn // spares most messages the map
	slots  slots
	alarm  alarm
}

const (
	// A shared lane takes no new connections once those that have gone have left
	// mostWear bytes in UCX, which only the lane's closing frees: connWear each,
	// and any message that was cut off.
	mostWear = 2 << 20
	connWear = 256
)

var addressSeed = maphash.MakeSeed()

// enterLane takes the server's address, or nil in the server.
func (n *Network) enterLane(via wire.Route, server []byte) (l *lane, number uint32, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	dials, theirs := server != nil, maphash.Bytes(addressSeed, server)
	at := slices.IndexFunc(n.shared, func(l *lane) bool {
		return (l.dialed != nil) == dials && !l.dialed[theirs] && l.numbered < maxNumber && l.wear.Load() < mostWear
	})
	if via == wire.ViaRDMA && at >= 0 {
		l = n.shared[at]
	} else if l, err = n.newLane(via); err != nil {
		return nil, 0, err
	} else if via == wire.ViaRDMA {
		n.shared = append(n.shared, l)
	}
	if dials {
		if l.dialed == nil {
			l.dialed = make(map[uint64]bool)
		}
		l.dialed[theirs] = true
	}
	l.users++
	l.numbered++
	return l, l.numbered, nil
}

func (n *Network) newLane(via wire.Route) (*lane, error) {
	c, err := n.context(via)
	if err != nil {
		return nil, err
	}
	l := &lane{network: n, conns: make(map[uint32]*Conn)}
	if l.worker, err = c.NewWorker(engine.WorkerConfig{Spin: n.spin, Group: n.group, Buffers: n.buffers, IgnorePIDs: true}); err != nil {
		return nil, err
	}
	l.worker.Mutex().Lock()
	err = l.slots.open(l.worker, n.buffers, l.collect, l.fail)
	l.worker.Mutex().Unlock()
	if err == nil {
		l.alarm.timer, err = l.worker.NewAlarm(l.onAlarm)
	}
	if err != nil {
		return nil, errors.Join(err, l.worker.Close())
	}
	return l, nil
}

// conn is nil for one that has gone.
func (l *lane) conn(number uint32) *Conn {
	if l.recent == nil || l.recent.number != number {
		l.recent = l.conns[number]
	}
	return l.recent
}

// fail is for a fault that names no connection. New ones get another lane.
func (l *lane) fail(cause error) {
	l.wear.Add(1 << 50)
	for _, c := range l.conns {
		c.fail(cause)
	}
}

// leave closes the lane after its last connection.
func (l *lane) leave() {
	n := l.network
	l.wear.Add(connWear)
	n.mu.Lock()
	l.users--
	last := l.users == 0
	if last {
		n.shared = slices.DeleteFunc(n.shared, func(other *lane) bool { return other == l })
	}
	n.mu.Unlock()
	if last {
		l.alarm.timer.Close()
		_ = l.worker.Close() // it has no endpoints left
	}
}
