package rxpool_test

import (
	"errors"
	"flag"
	"strconv"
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

var modes = []rxpool.Mode{rxpool.Reserve, rxpool.Grow, rxpool.Probe}

func TestMain(m *testing.M) {
	tp.Init(nil)
	// These are defaults: the command line is parsed later.
	if err := errors.Join(flag.Set("rapid.seed", "20261225"), flag.Set("rapid.checks", strconv.Itoa(tp.Rounds(200)))); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// rig is a worker in this process, on one transport, for pools of one mode.
type rig struct {
	*testing.T
	transport string
	mode      rxpool.Mode
	context   *ucp.Context
	worker    *ucp.Worker
}

func newRig(t *testing.T, transport string, mode rxpool.Mode) *rig {
	r := &rig{T: t, transport: transport, mode: mode}
	r.context, r.worker = tp.Open(t, tp.Config(transport), ucp.WorkerConfig{})
	return r
}

func inMode(t *testing.T, mode rxpool.Mode, f func(*rig)) {
	tp.EachTransport(t, func(t *testing.T, transport string) { f(newRig(t, transport, mode)) })
}

func everywhere(t *testing.T, f func(*rig)) {
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			inMode(t, mode, f)
		})
	}
}

func (r *rig) pool(cfg rxpool.Config) *rxpool.Pool {
	r.Helper()
	cfg.Mode = r.mode
	p, err := rxpool.New(r.worker, cfg)
	require.NoError(r, err)
	return p
}

func (r *rig) sender() *tp.Peer { return tp.Sender(r, r.transport, r.worker) }

func (r *rig) succeeds(result <-chan error) {
	r.Helper()
	require.NoError(r, tp.Await(r, result))
}

// outcome is what became of one message.
type outcome struct {
	tp.Msg
	lost bool
}

// judge checks a receive's bytes, or that its loss is one that the mode allows.
func judge(t require.TestingT, mode rxpool.Mode, m rxpool.Message, err error) outcome {
	if lost := (*rxpool.LostError)(nil); errors.As(err, &lost) {
		require.Equal(t, rxpool.Grow, mode, "only Grow may lose: %v", err)
		require.ErrorIs(t, err, ucp.ErrTruncated)
		return outcome{tp.Msg{Tag: lost.Tag, Size: lost.Size}, true}
	}
	if err != nil || !tp.Intact(m.Tag(), m.Bytes()) || len(m.Bytes()) != cap(m.Bytes()) {
		require.NoError(t, err)
		require.FailNow(t, "wrong bytes", "tag %d, %d bytes", m.Tag(), len(m.Bytes()))
	}
	return outcome{Msg: tp.Msg{Tag: m.Tag(), Size: len(m.Bytes())}}
}

// take receives, checks and releases n messages or losses.
func (r *rig) take(p *rxpool.Pool, n int) (msgs []tp.Msg, lost int) {
	r.Helper()
	ctx := tp.Context(r)
	for range n {
		m, err := p.Recv(ctx)
		o := judge(r, r.mode, m, err)
		m.Release()
		if msgs = append(msgs, o.Msg); o.lost {
			lost++
		}
	}
	return msgs, lost
}

// whole is take where nothing may be lost.
func (r *rig) whole(p *rxpool.Pool, n int) []tp.Msg {
	r.Helper()
	msgs, lost := r.take(p, n)
	require.Zero(r, lost)
	return msgs
}

func (r *rig) hold(p *rxpool.Pool, n int) (held []rxpool.Message) {
	r.Helper()
	for range n {
		m, err := p.Recv(tp.Context(r))
		require.NoError(r, err)
		r.Cleanup(m.Release)
		held = append(held, m)
	}
	return held
}

func (r *rig) empty(p *rxpool.Pool) {
	r.Helper()
	_, ok, err := p.TryRecv()
	require.NoError(r, err)
	require.False(r, ok, "an extra message")
}

// tally counts messages, to compare long lists in any order.
func tally(lists ...[]tp.Msg) map[tp.Msg]int {
	counts := make(map[tp.Msg]int)
	for _, list := range lists {
		for _, m := range list {
			counts[m]++
		}
	}
	return counts
}
