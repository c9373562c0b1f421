package iov_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/iov"
)

func TestSpansActAsTheirBytesJoined(t *testing.T) {
	const whole = "abcdef"
	for n := range len(whole) + 2 {
		spans, at := bytes.Split([]byte(",a,bcd,,ef,"), []byte(",")), min(n, len(whole))
		require.Equal(t, len(whole), iov.Size(spans))
		require.Equal(t, whole[:at], string(bytes.Join(iov.AppendFront(nil, spans, n), nil)))
		gathered := make([]byte, n)
		require.Equal(t, whole[:at], string(gathered[:iov.Gather(gathered, spans)]))
		require.Equal(t, at, iov.Scatter(spans, []byte("ABCDEFG")[:n]))
		require.Equal(t, "ABCDEF"[:at]+whole[at:], string(bytes.Join(spans, nil)))
		require.Equal(t, whole[at:], string(bytes.Join(iov.Skip(spans, n), nil)))
	}
}
