package carrier_test

import (
	"crypto/tls"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

func TestSocketIsFoundBeneathWrappers(t *testing.T) {
	type byInterface struct {
		sync.Mutex
		net.Conn
	}
	type byType struct{ *net.TCPConn }
	socket := new(net.TCPConn)
	for _, conn := range []net.Conn{socket, byType{socket}, &byInterface{Conn: socket}, tls.Client(&byInterface{Conn: byType{socket}}, nil)} {
		require.Same(t, socket, carrier.SocketOf(conn))
	}
	empty, loop := &byType{}, new(byInterface)
	loop.Conn = loop
	pipe, _ := net.Pipe()
	for _, conn := range []net.Conn{empty, loop, pipe} {
		require.Same(t, conn, carrier.SocketOf(conn))
	}
}
