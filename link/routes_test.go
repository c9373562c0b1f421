//go:build linux && cgo && !ucxrx_noucx

package link_test

import (
	"bytes"
	"cmp"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

const overMemory = "sysv|posix"

// loggingRig is an echo server that may take any route.
func loggingRig(t *testing.T) (*rig, *journal) {
	log := new(journal)
	r := newRig(t, "", link.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	go func() { _ = echo(r.node) }() // until the node closes
	return r, log
}

func TestLogSaysWhichRouteAndWhy(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	r, log := loggingRig(t)
	require.Regexp(t, overMemory, startChild(t, Setup{Name: "near"}).visit(r.addr))
	log.await(t, `INFO msg="link: connected" peer=near`, `why="the peer has proved that it shares this host"`)
	require.Equal(t, "tcp", startChild(t, Setup{Name: "far"}, tp.OverTCP.Wrapper...).visit(r.addr))
	log.await(t, "peer=far", "transports=tcp", "no shared memory: the peer has another host, user, or IPC or network namespace; no RDMA: ")
	require.Equal(t, "tcp", startChild(t, Setup{Name: "plain", Transport: "tcp"}).visit(r.addr))
	log.await(t, "peer=plain", "no shared memory: at the peer, ", "UCX.Transports is")

	insisting := startChild(t, Setup{Transport: "sm"}, tp.OverTCP.Wrapper...)
	require.Regexp(t, `refused: the two nodes have no route in common: no shared memory: .* no socket: UCX.Transports is "sm", without tcp`,
		tp.Await(t, insisting.dial(r.addr)))
}

func TestUnlikeNodesFallBackToTheSocket(t *testing.T) {
	t.Parallel()
	other := cmp.Or(os.Getenv("UCXRX_TEST_NEWER_UCX"), os.Getenv("UCXRX_TEST_OLDER_UCX"))
	if other == "" {
		t.Skip("needs UCXRX_TEST_NEWER_UCX or UCXRX_TEST_OLDER_UCX, the directory of another UCX than the one built against")
	}
	if tp.RanWithDefaults(t) {
		return
	}
	r, log := loggingRig(t)
	require.Equal(t, "tcp", startChild(t, Setup{Name: "version"}, "env", "LD_LIBRARY_PATH="+other).visit(r.addr))
	log.await(t, `msg="link: connected" peer=version`, "no shared memory: ", "UCX "+ucp.Version()[:len("1.13")])

	require.Equal(t, "tcp", startChild(t, Setup{Name: "fifo", UCX: ucp.Config{Settings: map[string]string{"mm_fifo_size": "128"}}}).visit(r.addr))
	log.await(t, `WARN msg="link: route failed" peer=fifo`, "shared memory: ", "MM_FIFO_SIZE")
}

func TestContainersOfOnePodShareMemory(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.ProcessIDs)
	if tp.RanWithDefaults(t) {
		return
	}
	for _, earlier := range [][2]int{{100, 200}, {0, 0}} { // other ids, and the same
		server, addr := echoServer(t, Setup{}, tp.OwnProcessIDs(earlier[0])...)
		client := startChild(t, Setup{}, tp.OwnProcessIDs(earlier[1])...)
		tp.Call[bool](client.Process, "Dial", addr)
		require.Regexp(t, overMemory, tp.Call[[]string](client.Process, "AdoptPeer", true)[0])
		tp.Call[int](client.Process, "Run", Job{N: 100, Sizes: edgeSizes, Calls: true})
		server.Reap()
		tp.Call[bool](client.Process, "AwaitPeerGone", true)
	}
}

// claim greets the server as a peer that has all that the server has, on one route besides the socket.
func (r *rig) claim(name string, via wire.Route) *rawPeer {
	hello := r.greetRaw(rawHello("scout")).hear(wire.NoteWelcome)
	hello.Type, hello.Name, hello.Routes = wire.NoteHello, name, map[wire.Route]string{via: "", wire.ViaSocket: ""}
	raw := r.greetRaw(hello)
	raw.hear(wire.NoteWelcome)
	return raw
}

func TestClaimToShareTheHostIsNotBelieved(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	r, log := loggingRig(t)
	liar := r.claim("liar", wire.ViaMemory)
	liar.hear(wire.NoteChallenge)
	liar.say(wire.Note{Type: wire.NoteProof, Number: 1, Address: []byte("an address")})
	require.Contains(t, liar.hear(wire.NotePass).Reason, "has not proved")
	liar.hear(wire.NoteAccepted)
	liar.echoes()
	require.Equal(t, []string{"tcp"}, r.peer("liar").Transports())
	log.await(t, `WARN msg="link: route failed" peer=liar`, "has not proved")

	pushy := r.claim("pushy", wire.ViaMemory)
	pushy.hear(wire.NoteChallenge)
	pushy.say(wire.Note{Type: wire.NoteAddress, Number: 1, Address: []byte("an address")})
	require.ErrorContains(t, second(wire.ReadNote(pushy, wire.NoteAddress)), "protocol violation")

	tp.Eventually(t, tp.Patience, "there is no worker, and no segment of a proof is left", func() bool {
		segments, err := os.ReadFile("/proc/sysvipc/shm")
		return err == nil && bytes.Count(segments, []byte("\n")) == 1
	})
}

func onRDMA(t *testing.T) {
	if !tp.OnRDMA() {
		t.Skip("it needs an RDMA device; scripts/test-rdma runs it")
	}
}

func TestRDMANeedsAPlainSocketOrConsentAtBothEnds(t *testing.T) {
	t.Parallel()
	onRDMA(t)
	for _, c := range []struct {
		server, client Setup
		want           string
	}{
		{Setup{}, Setup{}, "rc_"},
		{Setup{TLS: tlsOfNode}, Setup{TLS: tlsOfProgram}, "tcp"},
		{Setup{TLS: tlsOfProgram}, Setup{TLS: tlsOfNode, AllowPlainRDMA: true}, "tcp"},
		{Setup{TLS: tlsOfNode, AllowPlainRDMA: true}, Setup{TLS: tlsOfNode}, "tcp"},
		{Setup{TLS: tlsOfNode, AllowPlainRDMA: true}, Setup{TLS: tlsOfProgram, AllowPlainRDMA: true}, "rc_"},
	} {
		server, addr := echoServer(t, c.server)
		client := startChild(t, c.client, tp.OverTCP.Wrapper...)
		require.Regexp(t, c.want, client.visit(addr), "%+v", c)
		server.Reap()
		client.Reap()
	}
}

func TestFabricThatDoesNotAnswerEndsOnTheSocket(t *testing.T) {
	t.Parallel()
	onRDMA(t)
	r, log := loggingRig(t)
	mute := tp.Start(t, tp.Setup{UCX: tp.Config("rc")})
	mute.Freeze()
	raw := r.claim("cut off", wire.ViaRDMA)
	raw.hear(wire.NoteAddress)
	start := time.Now()
	raw.say(wire.Note{Type: wire.NoteAddress, Number: 1, Address: mute.Address})
	require.Contains(t, raw.hear(wire.NotePass).Reason, "no answer within 2s")
	raw.hear(wire.NoteAccepted)
	require.Less(t, time.Since(start), tp.Promised(2*time.Second+tp.Slack))
	raw.echoes()
	log.await(t, `WARN msg="link: route failed" peer="cut off"`, "RDMA: ")
}

func (raw *rawPeer) echoes() {
	raw.send(frame(wire.Call, 0, []byte("\x00\x00\x00\x00\x00\x00\x00\x00hello")))
	require.Equal(raw.t, "hello", string(raw.await(wire.Reply)))
}
