package control

import (
	"bytes"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

const patience = 10 * time.Second

func pair(t *testing.T) (a, b *Conn) {
	x, y := net.Pipe()
	a, b = New(x), New(y)
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return a, b
}

func TestTheWireFormatIsStable(t *testing.T) {
	var wire bytes.Buffer
	require.NoError(t, writeFrame(&wire, Message{Bye: true}))
	assert.Equal(t, "rxbn\x00\x01\x00\x00\x00\x0c{\"bye\":true}", wire.String())
}

func TestBadFramesAreNamed(t *testing.T) {
	for wire, want := range map[string]string{
		"GET / HTTP/1.1\r\n":             "not rxbench",
		"rxbn\x00\x02\x00\x00\x00\x02{}": "version 2",
		"rxbn\x00\x01\xff\xff\xff\xff":   "over the limit",
		"rxbn\x00\x01\x00\x00\x00\x02{":  "went away",
		"rxbn\x00\x01\x00\x00\x00\x02{]": "malformed",
		"":                               "went away",
	} {
		_, err := readFrame(bytes.NewBufferString(wire))
		assert.ErrorContains(t, err, want, "%q", wire)
	}
	huge := Message{Welcome: &Identity{Address: make([]byte, maxBody)}}
	assert.ErrorContains(t, writeFrame(&bytes.Buffer{}, huge), "over the limit")
}

func TestTheLastMessageOutlivesTheConnection(t *testing.T) {
	a, b := pair(t)
	sent := Message{Pass: &bench.Pass{Test: bench.Bandwidth, Size: 9, Window: 3, Validate: true}}
	require.NoError(t, a.Send(sent))
	a.Close()
	require.Eventually(t, func() bool { return b.Context().Err() != nil }, patience, time.Millisecond)

	got, err := b.Recv(t.Context(), patience)
	require.NoError(t, err)
	assert.Equal(t, sent, got)
	_, err = b.Recv(t.Context(), patience)
	assert.ErrorContains(t, err, "went away")
}

func TestRecvGivesUpOnASilentPeer(t *testing.T) {
	a, _ := pair(t)
	_, err := a.Recv(t.Context(), 10*time.Millisecond)
	assert.ErrorContains(t, err, "did not answer within 10ms")
}

func TestAFailureArrivesAsPlainText(t *testing.T) {
	a, b := pair(t)
	go a.Fail(errors.New("out of\n\x1bmemory"))
	_, err := b.Recv(t.Context(), patience)
	assert.EqualError(t, err, "the peer failed: out of  memory")
}
