package link_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// ownSockets are the two ends of a connection, with the program's own TLS if it asks.
func ownSockets(t *testing.T, withTLS bool) (client, server net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	client, err = net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	server, err = l.Accept()
	require.NoError(t, err)
	if withTLS {
		cfg := testlink.TLS()
		cfg.ServerName = "localhost"
		client, server = tls.Client(link.BeneathTLS(client), cfg), tls.Server(link.BeneathTLS(server), cfg)
	}
	return client, server
}

func TestNodesOverTheProgramsOwnSockets(t *testing.T) {
	t.Parallel()
	testlink.Each(t, func(t *testing.T, transport string) {
		ctx, serving, dialing := tp.Context(t), newNode(t, transport, link.Config{}), newNode(t, transport, link.Config{Name: "guest"})
		go func() { _ = echo(serving) }()
		connect := func(refusal error) (client, server *link.Peer, _ error) {
			near, far := ownSockets(t, transport == "tls")
			dialed := later(func() (err error) { client, err = dialing.DialConn(ctx, near); return err })
			conn, isNode, err := link.Sniff(far)
			require.NoError(t, err)
			require.True(t, isNode)
			server, err = serving.ServeConn(conn, func(name string) (any, error) { return "known " + name, refusal })
			require.ErrorIs(t, err, refusal)
			err = tp.Await(t, dialed)
			return client, server, err
		}
		_, _, err := connect(errors.New("not today"))
		require.ErrorContains(t, err, "not today")

		client, server, err := connect(nil)
		require.NoError(t, err)
		require.Equal(t, "known guest", server.Identity())
		want := cmp.Or(map[string]string{"sm": "memory", "rc": "rdma"}[transport], "socket")
		require.Equal(t, []string{want, want}, []string{client.Route(), server.Route()})
		require.Equal(t, transport == "tls", server.TLS() != nil)
		request := tp.Fill(1, make([]byte, mib))
		reply, err := client.Call(ctx, 1, request)
		require.NoError(t, err)
		require.True(t, tp.Intact(1, reply.Bytes()) && len(reply.Bytes()) == mib)
		reply.Release()

		require.NoError(t, dialing.Close())
		near, far := ownSockets(t, false)
		defer far.Close()
		require.ErrorIs(t, second(dialing.DialConn(ctx, near)), ucp.ErrClosed)
		require.ErrorIs(t, near.Close(), net.ErrClosed)
	})
}

func TestSniffLeavesAnotherProtocolWhole(t *testing.T) {
	t.Parallel()
	for _, withTLS := range []bool{false, true} {
		near, far := ownSockets(t, withTLS)
		sent := append([]byte("UCXR"), tp.Fill(1, make([]byte, 20*kib))...)
		written := later(func() error {
			return errors.Join(second(near.Write(sent[:1])), second(near.Write(sent[1:])), near.(interface{ CloseWrite() error }).CloseWrite())
		})
		conn, isNode, err := link.Sniff(far)
		require.NoError(t, err)
		require.False(t, isNode)
		got, err := io.ReadAll(iotest.OneByteReader(conn))
		require.NoError(t, errors.Join(err, tp.Await(t, written), conn.Close(), near.Close()))
		require.Equal(t, sent, got)
	}
}

// Credentials that call themselves TLS may still take a plain client, whose bytes are then no records.
func TestBeneathTLSPassesOtherBytesOn(t *testing.T) {
	t.Parallel()
	for _, room := range []int{1, 512} {
		near, far := ownSockets(t, false)
		const sent = "a b\x00\x00cd" // as a record, it would be empty, and half a head would follow
		require.NoError(t, second(io.WriteString(near, sent)))
		got, beneath, buffer := "", link.BeneathTLS(far), make([]byte, room)
		require.NoError(t, far.SetDeadline(time.Now().Add(tp.Patience)))
		for len(got) < len(sent) {
			n, err := beneath.Read(buffer)
			require.NoError(t, err)
			got += string(buffer[:n])
		}
		require.Equal(t, sent, got)
		require.NoError(t, errors.Join(near.Close(), far.Close()))
	}
}
