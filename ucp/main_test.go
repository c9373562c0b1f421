package ucp_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// roles are the programs that tests run in children. Each test file adds its own.
var roles = tp.Roles{}

func TestMain(m *testing.M) {
	tp.Init(roles)
	goleak.VerifyTestMain(m)
}

// rig is a worker in this process, on one transport.
type rig struct {
	*testing.T
	transport string
	setup     tp.Setup // of its peers too
	context   *ucp.Context
	worker    *ucp.Worker
}

func newRig(t *testing.T, transport string) *rig {
	r := &rig{T: t, transport: transport}
	return r.with(func(*tp.Setup) {})
}

// with is a new rig on the same transport, in another setup.
func (r *rig) with(change func(*tp.Setup)) *rig {
	other := &rig{T: r.T, transport: r.transport, setup: tp.Setup{UCX: tp.Config(r.transport)}}
	change(&other.setup)
	other.context, other.worker = tp.Open(r, other.setup.UCX, other.setup.Worker)
	return other
}

// native is tp.Config, for talking to other UCX programs.
func native(transport string) ucp.Config {
	cfg := tp.Config(transport)
	cfg.NativePeers = true
	return cfg
}

func withNativePeers(s *tp.Setup) { s.UCX.NativePeers = true }

// everywhereWith is everywhere, in another setup.
func everywhereWith(t *testing.T, change func(*tp.Setup), f func(*rig)) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) { f((&rig{T: t, transport: transport}).with(change)) })
}

// errorModes has each of them, by the name that the C peers take.
var errorModes = map[string]ucp.EndpointConfig{"peer": {}, "none": {NoFailureDetection: true}}

func everywhere(t *testing.T, f func(*rig)) {
	tp.EachTransport(t, func(t *testing.T, transport string) { f(newRig(t, transport)) })
}

// inBothErrorModes is everywhere, with and without failure detection.
func inBothErrorModes(t *testing.T, f func(*rig, ucp.EndpointConfig)) {
	for name, cfg := range errorModes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			everywhere(t, func(r *rig) { f(r, cfg) })
		})
	}
}

// receiver starts a peer, and connects to it.
func (r *rig) receiver(cfg ucp.EndpointConfig) (*tp.Peer, *ucp.Endpoint) {
	r.Helper()
	peer := tp.Start(r, r.setup)
	ep, err := r.worker.Connect(peer.Address, cfg)
	require.NoError(r, err)
	return peer, ep
}

func (r *rig) buffer(size int) *ucp.Buffer {
	r.Helper()
	b, err := r.context.NewBuffer(size)
	require.NoError(r, err)
	r.Cleanup(func() { _ = b.Close() }) // a test may leave sends pending
	return b
}

func (r *rig) send(ep *ucp.Endpoint, msgs ...tp.Msg) {
	r.Helper()
	ctx := tp.Context(r)
	for _, m := range msgs {
		require.NoError(r, ep.Send(ctx, m.Tag, tp.Fill(m.Tag, make([]byte, m.Size))))
	}
}

// later runs f on another goroutine.
func later(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func (r *rig) pool() *rxpool.Pool {
	r.Helper()
	p, err := rxpool.New(r.worker, rxpool.Config{})
	require.NoError(r, err)
	return p
}
