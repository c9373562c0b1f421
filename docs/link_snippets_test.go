package docs_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// The Go blocks of link.md, link-limits.md and deploy.md, each in a function that gives it its surroundings.

const notFound, get = 404, 1

func serveBlocks(ctx context.Context, listener net.Listener, blocks map[string][]byte) error {
	node, err := link.New(link.Config{Name: "store", Logger: slog.Default()})
	if err != nil {
		return err
	}
	defer node.Close()
	go func() { slog.Info("no longer listening", "cause", node.Serve(listener)) }()
	return node.Handle(ctx, 64, func(ctx context.Context, m link.Message) error {
		block, ok := blocks[string(m.Bytes())]
		if !ok {
			return &link.RemoteError{Code: notFound, Text: "no such block"}
		}
		return m.Reply(ctx, block)
	})
}

func fetchBlock(ctx context.Context, out io.Writer, key string, addrs ...string) error {
	node, err := link.New(link.Config{Name: "reader"})
	if err != nil {
		return err
	}
	defer node.Close()
	store := node.Client(addrs...) // keep it, and share it among goroutines
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	reply, err := store.Call(ctx, get, []byte(key))
	if err != nil {
		return err
	}
	defer reply.Release()
	_, err = out.Write(reply.Bytes())
	return err
}

func explain(err error) string {
	var remote *link.RemoteError
	switch {
	case errors.As(err, &remote):
		return fmt.Sprint("the server said ", remote.Code)
	case errors.Is(err, link.ErrNotProcessed):
		return "it did not run, so it is safe to send again"
	default:
		return "it may have run"
	}
}

func stopGently(terminated context.Context, node *link.Node) error {
	<-terminated.Done() // from signal.NotifyContext; give Handle another context
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return node.Shutdown(ctx)
}

func secure(listener net.Listener, own []tls.Certificate, trusted *x509.CertPool) (net.Listener, link.Config, link.Config) {
	listener = tls.NewListener(listener, &tls.Config{
		Certificates: own, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	})
	server := link.Config{Identify: func(conn net.Conn, _ string) (any, error) {
		return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName, nil
	}}

	dialer := tls.Dialer{Config: &tls.Config{Certificates: own, RootCAs: trusted}}
	client := link.Config{Dial: dialer.DialContext}
	return listener, server, client
}

func secureNode(own []tls.Certificate, trusted *x509.CertPool) (*link.Node, error) {
	node, err := link.New(link.Config{TLS: &tls.Config{
		Certificates: own, RootCAs: trusted,
		ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}})
	return node, err
}

func listen(t *testing.T) net.Listener {
	t.Setenv("UCX_NET_DEVICES", "lo")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

func TestBlockStoreSnippetsRun(t *testing.T) {
	listener, served := listen(t), make(chan error)
	ctx, stop := context.WithCancel(tp.Context(t))
	defer stop()
	go func() { served <- serveBlocks(ctx, listener, map[string][]byte{"key": []byte("block")}) }()
	var out strings.Builder
	require.NoError(t, fetchBlock(ctx, &out, "key", listener.Addr().String()))
	require.Equal(t, "block", out.String())
	require.Equal(t, "the server said 404", explain(fetchBlock(ctx, &out, "other", listener.Addr().String())))
	require.Contains(t, explain(fetchBlock(ctx, &out, "key")), "did not run")
	stop()
	require.ErrorIs(t, tp.Await(t, served), context.Canceled)
}

func TestTLSAndShutdownSnippetsRun(t *testing.T) {
	own, trusted := tp.SelfSigned("reader")
	listener, serverConfig, clientConfig := secure(listen(t), own, trusted)
	server, err := link.New(serverConfig)
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }() // until Shutdown
	client, err := link.New(clientConfig)
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Dial(tp.Context(t), listener.Addr().String())
	require.NoError(t, err)
	peer, err := server.Accept(tp.Context(t))
	require.NoError(t, err)
	require.Equal(t, "reader", peer.Identity())
	other, err := secureNode(own, trusted)
	require.NoError(t, err)
	defer other.Close()
	peer, err = other.Dial(tp.Context(t), listener.Addr().String())
	require.NoError(t, err)
	require.NotNil(t, peer.TLS())
	require.NoError(t, stopGently(tp.Within(t, 0), server))
}

func firstRow(ctx context.Context, out io.Writer, peer *link.Peer, queryID uint32, query []byte) error {
	rows, err := peer.Mailbox(queryID, 1<<20) // before the peer is asked to send
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := peer.Send(ctx, queryID, query); err != nil {
		return err
	}
	row, err := rows.Recv(ctx) // in order, and then the peer's Err
	defer row.Release()
	if err == nil {
		_, err = out.Write(row.Bytes())
	}
	return err
}

func TestMailboxSnippetRuns(t *testing.T) {
	listener := listen(t)
	server, client := newNode(t), newNode(t)
	echo := func(ctx context.Context, m link.Message) error { return m.From().Send(ctx, m.Tag(), m.Bytes()) }
	go func() { _ = server.Serve(listener) }()              // until Close
	go func() { _ = server.Handle(t.Context(), 1, echo) }() // the same
	peer, err := client.Dial(tp.Context(t), listener.Addr().String())
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, firstRow(tp.Context(t), &out, peer, 7, []byte("row")))
	require.Equal(t, "row", out.String())
}

const put = 2

func upload(ctx context.Context, out io.Writer, peer *link.Peer, name string, blocks [][]byte) error {
	upload, err := peer.Open(ctx, put, []byte(name))
	if err != nil {
		return err
	}
	defer upload.Close()
	for _, block := range blocks {
		if upload.Send(ctx, block) != nil {
			break // Recv has the cause
		}
	}
	reply, err := upload.Recv(ctx) // the callee's messages come first, if it sends any
	defer reply.Release()
	if err == nil {
		_, err = out.Write(reply.Bytes())
	}
	return err
}

func TestStreamSnippetRuns(t *testing.T) {
	listener := listen(t)
	server, client := newNode(t), newNode(t)
	store := func(ctx context.Context, m link.Message) error {
		block, err := m.Stream().Recv(ctx)
		if err != nil {
			return err
		}
		defer block.Release()
		return m.ReplyParts(ctx, m.Bytes(), block.Bytes())
	}
	go func() { _ = server.Serve(listener) }()               // until Close
	go func() { _ = server.Handle(t.Context(), 1, store) }() // the same
	peer, err := client.Dial(tp.Context(t), listener.Addr().String())
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, upload(tp.Context(t), &out, peer, "file ", [][]byte{[]byte("block")}))
	require.Equal(t, "file block", out.String())
}

func newNode(t *testing.T) *link.Node {
	node, err := link.New(link.Config{
		MaxSize:  4 << 20,  // the largest message that it takes
		MaxBytes: 64 << 20, // the budget: what all peers together may have queued
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return node
}
