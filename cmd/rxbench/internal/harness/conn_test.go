package harness

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = 10 * time.Second

func pair(t *testing.T) (a, b *Crew) {
	x, y := net.Pipe()
	a, b = Join(nil, x), Join(nil, y)
	t.Cleanup(func() { require.NoError(t, errors.Join(a.Close(), b.Close())) })
	return a, b
}

func TestTheWireFormatIsStable(t *testing.T) {
	var wire bytes.Buffer
	require.NoError(t, writeFrame(&wire, message{Bye: true}))
	assert.Equal(t, "rxbn\x00\x03\x00\x00\x00\x0c{\"bye\":true}", wire.String())
}

// A change of these samples needs a new version.
func TestMessagesOfVersion3(t *testing.T) {
	for sample, m := range map[string]message{
		`{"hello":{"ucx_version":"1.13.1","address":"AQ==","setup":{"transport":"tcp","mode":"grow","largest":8,"timeout_ns":5}}}`: {
			Hello: &hello{"1.13.1", []byte{1}, Setup{Transport: TCP, Contender: Grow, Largest: 8, Timeout: 5, Leader: true}},
		},
		`{"pass":{"test":"tag_bw","size":8,"window":2,"validate":true,"count":5}}`: {
			Pass: &Pass{Test: TagBW, Size: 8, Window: 2, Validate: true, Count: 5, Role: Pour},
		},
		`{"report":{"lost":3,"grown":4,"allocs":5,"transports":["tcp"]}}`: {
			Report: &Tally{Lost: 3, Grown: 4, Allocs: 5, Transports: []string{"tcp"}},
		},
	} {
		var wire bytes.Buffer
		require.NoError(t, writeFrame(&wire, m))
		assert.Equal(t, sample, wire.String()[binary.Size(header{}):])
	}
}

func TestBadFramesAreNamed(t *testing.T) {
	for wire, want := range map[string]string{
		"GET / HTTP/1.1\r\n":             "not rxbench",
		"rxbn\x00\x01\x00\x00\x00\x02{}": "version 1, not 3",
		"rxbn\x00\x03\xff\xff\xff\xff":   "over the limit",
		"rxbn\x00\x03\x00\x00\x00\x02{":  "went away",
		"rxbn\x00\x03\x00\x00\x00\x02{]": "malformed",
		"":                               "went away",
	} {
		_, err := readFrame(bytes.NewBufferString(wire))
		assert.ErrorContains(t, err, want, "%q", wire)
	}
}

func TestTheLastMessageOutlivesTheConnection(t *testing.T) {
	a, b := pair(t)
	sent := message{Pass: &Pass{Test: TagBW, Size: 9, Window: 3, Validate: true}}
	require.NoError(t, a.conns[0].send(sent))
	require.NoError(t, a.Close())
	require.Eventually(t, func() bool { return b.ctx.Err() != nil }, patience, time.Millisecond)

	got, err := b.conns[0].recv(b.ctx, patience)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
	_, err = b.conns[0].recv(b.ctx, patience)
	assert.ErrorContains(t, err, "went away")
}

func TestRecvGivesUpOnASilentPeer(t *testing.T) {
	a, _ := pair(t)
	_, err := a.conns[0].recv(a.ctx, 10*time.Millisecond)
	assert.ErrorContains(t, err, "no message from the peer for 10ms")
}

func TestAFailureArrivesAsPlainText(t *testing.T) {
	a, b := pair(t)
	go a.fail(errors.New("out of\n\x1bmemory"))
	_, err := b.conns[0].recv(b.ctx, patience)
	assert.EqualError(t, err, "the peer failed: out of  memory")
}
