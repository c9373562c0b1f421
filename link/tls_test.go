package link_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// tlsWay is who runs a node's TLS, if anybody.
type tlsWay string

const (
	tlsOfNode    tlsWay = "Config.TLS"
	tlsOfProgram tlsWay = "a listener and a dialer"
)

func (way tlsWay) configure(cfg *link.Config) {
	switch way {
	case tlsOfNode:
		cfg.TLS = testlink.TLS()
	case tlsOfProgram:
		cfg.Dial = (&tls.Dialer{Config: testlink.TLS()}).DialContext
	}
}

func (way tlsWay) listener(l net.Listener) net.Listener {
	if way == tlsOfProgram {
		return tls.NewListener(l, testlink.TLS())
	}
	return l
}

const (
	secret = "attack at dawn. "
	// secretSize is too large for one frame, and fits the buffer of a packet socket.
	secretSize = 66 * kib
)

// Eavesdrop sends the secret in each way, and gives those in which it shows on the host's network.
func (r *remote) Eavesdrop(key []byte, shown *[]string) error {
	const allProtocols = unix.ETH_P_ALL << 8 // in the network's byte order
	tap, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK, allProtocols)
	if err != nil {
		return err
	}
	defer unix.Close(tap)
	ctx, p, data := context.Background(), r.peer.Load(), bytes.Repeat([]byte(secret), secretSize/len(secret))
	local, err := r.node.Load().Register(data, 0)
	if err = errors.Join(err, unix.SetsockoptInt(tap, unix.SOL_SOCKET, unix.SO_RCVBUF, mib)); err != nil {
		return err
	}
	for _, way := range []struct {
		name string
		size int
		send func() error
	}{
		{"call", len(secret), func() error { return second(callText(ctx, p, 0, secret)) }},
		{"large message", secretSize, func() error { return errors.Join(p.Send(ctx, 0, data), second(callText(ctx, p, 0, ""))) }},
		{"write", secretSize, func() error { return p.Write(ctx, local, key, whole(secretSize)) }},
		{"read", secretSize, func() error { return p.Read(ctx, local, key, whole(secretSize)) }},
	} {
		if err := way.send(); err != nil {
			return err
		}
		var packets []byte
		packet := make([]byte, 128*kib)
		for n, err := unix.Read(tap, packet); err == nil; n, err = unix.Read(tap, packet) {
			packets = append(packets, packet[:n]...)
		}
		if len(packets) < way.size {
			return fmt.Errorf("only %d bytes of the %s were seen", len(packets), way.name)
		}
		if bytes.Contains(packets, []byte(secret)) {
			*shown = append(*shown, way.name)
		}
	}
	return nil
}

func TestTLSCoversEveryMessageAndRegion(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	hosts := tp.Hosts(t)
	for _, c := range []struct {
		server, client tlsWay
		shown          []string
	}{
		{"", "", []string{"call", "large message", "write", "read"}},
		{tlsOfProgram, tlsOfProgram, nil}, {tlsOfNode, tlsOfNode, nil}, {tlsOfNode, tlsOfProgram, nil}, {tlsOfProgram, tlsOfNode, nil},
	} {
		server, client := startChild(t, Setup{TLS: c.server}, hosts[0].Enter()...), startChild(t, Setup{TLS: c.client}, hosts[1].Enter()...)
		server.start("Echo")
		tp.Call[bool](client.Process, "Dial", tp.Call[string](server.Process, "Listen", hosts[0].IP+":0"))
		key := tp.Call[[]byte](server.Process, "Offer", Offer{Size: secretSize, Access: readWrite})
		require.Equal(t, c.shown, tp.Call[[]string](client.Process, "Eavesdrop", key), "%+v", c)
		tp.Call[int](client.Process, "Run", Job{N: len(edgeSizes), Sizes: edgeSizes, Calls: true})
	}
}

func TestNodesOwnTLSChecksBothEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t, "tls", link.Config{Identify: func(conn net.Conn, _ string) (any, error) {
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName, nil
	}})
	dial := func(change func(*tls.Config)) (*link.Peer, error) {
		cfg := testlink.TLS()
		change(cfg)
		return newNode(t, "tcp", link.Config{TLS: cfg}).Dial(tp.Context(t), r.addr)
	}
	require.ErrorContains(t, second(dial(func(c *tls.Config) { c.Certificates = nil })), "certificate required")
	require.ErrorContains(t, second(dial(func(c *tls.Config) { c.ServerName = "other" })), "not other")
	require.ErrorContains(t, second(dial(func(c *tls.Config) { _, c.RootCAs = tp.SelfSigned("other") })), "unknown authority")
	require.ErrorContains(t, second(newNode(t, "tcp", link.Config{}).Dial(tp.Context(t), r.addr)), "both or neither use TLS")
	go func() { _ = echo(r.node) }() // until the node closes
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		p, err := dial(func(c *tls.Config) { c.MaxVersion = version })
		require.NoError(t, err)
		require.Equal(t, version, p.TLS().Version)
		require.Equal(t, "node", r.accept().Identity())
		echoes(t, p, edgeSizes...)
	}
}
