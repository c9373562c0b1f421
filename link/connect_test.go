package link_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func (r *rig) stillServes() {
	c, _ := r.client("honest")
	called := c.run(Job{N: 2, Sizes: []int{8, mib}, Calls: true})
	r.steps(2)
	r.succeeds(called)
}

func TestStrangersAreDroppedQuickly(t *testing.T) {
	t.Parallel()
	r := newRig(t, testlink.Transports()[0], link.Config{})
	var dropped []<-chan error
	for _, greeting := range []string{
		"", "UC", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", rand.Text(),
		"UCXL\x04\xff\xff\xff\xff", "UCXL\x09\x00\x00\x00\x02{}", "UCXL\x04\x00\x00\x00\x02{}", "UCXL\x04\x00\x01\x00\x00{",
	} {
		conn, err := net.Dial("tcp", r.addr)
		require.NoError(t, err)
		require.NoError(t, second(conn.Write([]byte(greeting))))
		require.NoError(t, conn.SetDeadline(time.Now().Add(tp.Promised(3*time.Second+2*tp.Slack))))
		dropped = append(dropped, later(func() error { return errors.Join(second(io.ReadAll(conn)), conn.Close()) }))
	}
	tp.Eventually(t, tp.Patience, "a silent one is visible", func() bool {
		return slices.ContainsFunc(r.node.Peers(), func(p *link.Peer) bool { return p.State() == link.Handshaking })
	})
	r.stillServes()
	for _, result := range dropped {
		require.NotErrorIs(t, tp.Await(t, result), os.ErrDeadlineExceeded)
	}
	tp.Eventually(t, tp.Patience, "all are counted", func() bool { return r.node.Stats().FailedPeers == uint64(len(dropped)) })
}

func TestVersion1IsRefusedAtOnceByName(t *testing.T) {
	t.Parallel()
	const hello = "UCXL\x01\x00\x00\x00\x10" + `{"type":"hello"}`
	const cause = "protocol versions 1 and 4 differ: upgrade the older ucxrx"
	r := newRig(t, testlink.Transports()[0], link.Config{})
	client, err := net.Dial("tcp", r.addr)
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, errors.Join(client.SetDeadline(time.Now().Add(tp.Patience)), second(io.WriteString(client, hello))))
	answer, _ := io.ReadAll(client) // the end may come as a reset
	require.Regexp(t, "^UCXL\x04(?s:.*)"+cause, string(answer))

	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	dialed := later(func() error { return second(r.node.Dial(tp.Context(t), server.Addr().String())) })
	conn, err := server.Accept()
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, second(io.WriteString(conn, hello)))
	require.ErrorContains(t, tp.Await(t, dialed), cause)
}

func TestDialWaitsForTheServerAndItsRestart(t *testing.T) {
	t.Parallel()
	testlink.Each(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		addr, client := tp.ClosedAddress(t), newNode(t, transport, link.Config{})
		ctx, expire := tp.Expiring(t)
		attempts := 0
		dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
			if attempts++; attempts == 2 {
				expire()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		err := second(newNode(t, transport, link.Config{Dial: dial}).Dial(ctx, addr))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "connection refused")
		require.ErrorContains(t, second(client.Dial(tp.Context(t), "127.0.0.1")), "use host:port")

		for range 3 {
			var p *link.Peer
			dialed := later(func() (err error) { p, err = client.Dial(tp.Context(t), " "+addr+"\r\n"); return err })
			tp.Eventually(t, tp.Patience, "it is visible", func() bool {
				peers := client.Peers()
				return len(peers) == 1 && peers[0].State() == link.Connecting
			})
			server := startChild(t, Setup{Name: "server", Transport: transport})
			tp.Call[string](server.Process, "Listen", addr)
			server.start("Echo")
			require.NoError(t, tp.Await(t, dialed))
			require.Equal(t, "server", p.Name())
			require.NoError(t, second(Job{N: 2, Sizes: []int{8, mib}, Calls: true}.run(tp.Context(t), p, nil)))
			server.Reap()
			tp.Await(t, p.Done())
			require.ErrorIs(t, p.Err(), ucp.ErrPeerGone)
			require.NotErrorIs(t, p.Err(), io.EOF)
		}
		require.Zero(t, len(client.Peers()))
	})
}

// lateContext has a deadline, and a timer that has yet to notice it.
type lateContext struct {
	context.Context
	deadline time.Time
}

func (c *lateContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

// dialPastDeadline lets the socket find ctx's deadline before any timer does.
func dialPastDeadline(ctx *lateContext, network, addr string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(string, string, syscall.RawConn) error { ctx.deadline = time.Now(); return nil }}
	return dialer.DialContext(ctx, network, addr)
}

func TestDialOutlastsASocketsTimeoutButNotItsOwn(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	ctx, attempts := &lateContext{Context: tp.Context(t)}, 0
	dial := func(attempt context.Context, network, addr string) (net.Conn, error) {
		switch attempts++; attempts {
		case 1:
			return dialPastDeadline(&lateContext{Context: attempt}, network, addr) // as a Dialer's Timeout does
		case 2:
			return new(net.Dialer).DialContext(attempt, network, addr)
		}
		return dialPastDeadline(ctx, network, addr)
	}
	err := second(newNode(t, "tcp", link.Config{Dial: dial}).Dial(ctx, tp.ClosedAddress(t)))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, err, syscall.ECONNREFUSED, "the last answer is kept")
	require.Equal(t, 3, attempts)
}

func TestUnixSocketTakesOnlyItsOwnUser(t *testing.T) {
	t.Parallel()
	r := newRig(t, tp.Transports()[0], link.Config{})
	listen := func() net.Listener {
		l, err := net.Listen("unix", "@ucxrx-test-"+rand.Text())
		require.NoError(t, err)
		return l
	}
	r.addr = r.serve(net.Listen("unix", filepath.Join(t.TempDir(), "s")))
	r.stillServes()
	r.addr = r.serve(testlink.Listener("conn", listen()), nil)
	r.stillServes()
	hidden := r.serve(hidingListener{listen()}, nil)
	require.ErrorContains(t, second(newNode(t, r.transport, link.Config{}).Dial(tp.Context(t), hidden)), "hides its Unix socket")
	if os.Geteuid() != 0 {
		t.Skip("the other user's half needs root")
	}
	other := startChild(t, Setup{Transport: r.transport},
		"setpriv", "--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override", "--pdeathsig=KILL")
	for _, l := range []net.Listener{listen(), testlink.Listener("conn", listen())} {
		require.ErrorContains(t, tp.Await(t, other.dial(r.serve(l, nil))), "user 65534 is not the server's user")
	}
}

// hidingListener's connections show no socket.
type hidingListener struct{ net.Listener }

func (l hidingListener) Accept() (net.Conn, error) {
	type hidden = net.Conn
	conn, err := l.Listener.Accept()
	return struct{ hidden }{conn}, err
}

func TestAcceptRefusesWithAReason(t *testing.T) {
	t.Parallel()
	r := newRig(t, "tcp", link.Config{Accept: func(_ net.Conn, name string) error { return errors.New(name + " is not on the list") }})
	err := second(newNode(t, "tcp", link.Config{Name: "eve"}).Dial(tp.Context(t), r.addr))
	require.ErrorIs(t, err, link.ErrRefused)
	require.ErrorContains(t, err, "eve is not on the list")
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	own, trusted := tp.SelfSigned("certified")
	tp.EachTransport(t, func(t *testing.T, transport string) {
		heard := make(chan string, 10)
		r := newRig(t, transport, link.Config{
			Accept: func(_ net.Conn, name string) error { heard <- name; return nil },
			Identify: func(conn net.Conn, _ string) (any, error) {
				return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName, nil
			},
		})
		addr := r.serve(tls.Listen("tcp", "127.0.0.1:0",
			&tls.Config{Certificates: own, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}))
		dial := func(name string, certificates []tls.Certificate) (*link.Peer, error) {
			dialer := tls.Dialer{Config: &tls.Config{RootCAs: trusted, Certificates: certificates}}
			return newNode(t, transport, link.Config{Name: name, Dial: dialer.DialContext}).Dial(tp.Context(t), addr)
		}
		require.ErrorContains(t, second(dial("stranger", nil)), "certificate required")
		p, err := dial("friend", own)
		require.NoError(t, err)
		require.Equal(t, "friend", <-heard, "the stranger never got as far as Accept, which comes before any address")
		require.Equal(t, "certified", r.accept().Identity())
		require.Equal(t, "certified", p.TLS().PeerCertificates[0].Subject.CommonName)
		called := later(func() error { return second(Job{N: 1, Sizes: []int{mib}, Calls: true}.run(tp.Context(t), p, nil)) })
		r.steps(1)
		r.succeeds(called)
		require.NoError(t, p.Close())
	})
}

func TestBadConfigNamesTheField(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]link.Config{
		"Name": {Name: string(make([]byte, 257))}, "MaxSize": {MaxSize: -1}, "MaxBytes": {MaxBytes: mib}, "Linger": {Linger: -1},
		"StallTime": {StallTime: -1}, "RMA": {UCX: ucp.Config{RMA: true}}, "NativePeers": {UCX: ucp.Config{NativePeers: true}},
		"pigeon": {UCX: ucp.Config{Transports: []string{"tcp", "pigeon"}}},
	} {
		require.ErrorContains(t, second(link.New(cfg)), want)
	}
}

func TestConnectionsLeakNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		c, p := r.client("client")
		require.NoError(r, p.Close())
		var before int
		settled := func() bool { _, now := footprint(r); return now <= before }
		time.Sleep(200 * time.Millisecond) // the worker closes in the background
		_, before = footprint(r)
		for range tp.Rounds(60) {
			r.succeeds(c.dial(r.addr))
			require.NoError(r, r.peer("client").Close())
		}
		tp.Eventually(r, tp.Promised(10*time.Second), "the descriptors are closed", settled)
	})
}
