package contender

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// lazy is an end that neither writes its messages nor reads those of the other.
type lazy struct{ harness.End }

func (l lazy) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	p.Validate = false
	return l.End.Run(p, m)
}

func openLazy(ctx context.Context, s harness.Setup) (harness.End, error) {
	end, err := Open(ctx, s)
	return lazy{end}, err
}

// sample gives e a turn of a comparison, against a peer that openPeer makes.
func sample(t *testing.T, e harness.Entry, openPeer harness.Opener) (harness.Sample, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	ours, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	theirs, err := listener.Accept()
	require.NoError(t, err)
	ctx, served := tp.Context(t), make(chan error, 1)
	go func() { served <- harness.Serve(ctx, openPeer, theirs) }()
	crew := harness.Join(Open, ours)
	s, err := crew.Sample(ctx, e, time.Millisecond)
	require.NoError(t, crew.Close())
	assert.Equal(t, err == nil, tp.Await(t, served) == nil, "both ends agree on the outcome")
	return s, err
}

// A receiver that read nothing would not notice a lazy sender, and a sender that wrote nothing would not pass.
// TestPatternNamesAnyWrongByte shows that the reading covers every byte.
func TestLargeMessagesAreWrittenAndRead(t *testing.T) {
	for _, name := range []harness.Contender{harness.Reserve, harness.CLoop, harness.NetConn, harness.Bufio, harness.Link, harness.Region} {
		for _, test := range []harness.Test{harness.Latency, harness.Stream} {
			t.Run(string(name)+"/"+string(test), func(t *testing.T) {
				e := harness.Entry{Work: harness.Work{Test: test, Transport: harness.SHM, Size: 64 << 10}, Contender: name}
				_, err := sample(t, e, Open)
				assert.NoError(t, err)
				_, err = sample(t, e, openLazy)
				assert.ErrorContains(t, err, "validation failed")
				e.Size--
				_, err = sample(t, e, openLazy)
				assert.NoError(t, err, "smaller messages are left alone")
			})
		}
	}
}

// wasteful is an end that takes memory for a moment before each pass.
type wasteful struct{ harness.End }

const waste = 32 << 20

func (w wasteful) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	memory, err := tp.Map(waste)
	if err != nil {
		return harness.Tally{}, err
	}
	if err := unix.Munmap(Touched(memory)); err != nil {
		return harness.Tally{}, err
	}
	return w.End.Run(p, m)
}

func TestARegionReportsThePeakOfItsMemory(t *testing.T) {
	e := harness.Entry{Work: harness.Work{Test: harness.Stream, Transport: harness.TCP, Size: 4 << 20}, Contender: harness.Region}
	s, err := sample(t, e, func(ctx context.Context, s harness.Setup) (harness.End, error) {
		end, err := Open(ctx, s)
		return wasteful{end}, err
	})
	require.NoError(t, err)
	assert.Greater(t, s.Growth, int64(waste/2))
}
