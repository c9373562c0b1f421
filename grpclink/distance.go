package grpclink

import (
	"fmt"
	"net"
	"syscall"
	"time"
)

// farAway is a round trip at which the fast path saves a call next to nothing, and holds
// streams back: link's windows are fixed, where grpc-go's grow with the distance.
const farAway = 2 * time.Millisecond

// checkDistance asks the kernel, whose figure does not grow when either program is busy.
// It passes a connection that is no TCP socket.
func checkDistance(conn net.Conn) error {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	var took time.Duration
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { took = roundTrip(int(fd)) }) // a closed socket ends its session
		}
	}
	if took >= farAway {
		return fmt.Errorf("grpclink: a round trip takes %v, and from %v on HTTP/2 is as good or better", took, farAway)
	}
	return nil
}
