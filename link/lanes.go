package link

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/ucxrx/ucxrx/ucp"
)

// lanes decides which lane a new peer gets.
//
// UCX pairs the endpoints of two workers in the order of their making, and the end
// of one fails its partner. So two lanes connect once at most. The client sees to
// that, as it learns the server's lane before it chooses its own; and since a lane
// either dials or serves, nobody else decides for that pair.
type lanes struct {
	mu     sync.Mutex // taken before any other
	shared []*lane    // oldest first
}

const (
	// A shared lane takes no new peers once those that have gone have left
	// mostWear bytes in UCX, which only the lane's closing frees: peerWear each,
	// and any message that was cut off.
	mostWear = 2 << 20
	peerWear = 256
)

var addressSeed = maphash.MakeSeed()

// enterLane takes the server's address, or nil in the server.
func (n *Node) enterLane(via route, server ucp.Address) (l *lane, number uint32, err error) {
	all := &n.lanes
	all.mu.Lock()
	defer all.mu.Unlock()
	dials, theirs := server != nil, maphash.Bytes(addressSeed, server)
	at := slices.IndexFunc(all.shared, func(l *lane) bool {
		return l.via == via && (l.dialed != nil) == dials && !l.dialed[theirs] && l.numbered < maxPeer && l.wear.Load() < mostWear
	})
	if at >= 0 {
		l = all.shared[at]
	} else if l, err = n.newLane(via); err != nil {
		return nil, 0, err
	} else if via != viaMemory {
		all.shared = append(all.shared, l)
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

// leave closes the lane after its last peer.
func (l *lane) leave() {
	all := &l.node.lanes
	l.wear.Add(peerWear)
	all.mu.Lock()
	l.users--
	last := l.users == 0
	if last {
		all.shared = slices.DeleteFunc(all.shared, func(other *lane) bool { return other == l })
	}
	all.mu.Unlock()
	if last {
		_ = l.worker.Close() // it has no endpoints left
	}
}
