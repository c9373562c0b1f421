package grpclink

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
)

// These are docs/wire.md's. A change to any needs a new version.
const (
	sampleOpening = "\x02" + "\x15\x00\x00\x00" + "\x01" + "\xac\x02" + "\x04/s/m" + "\x03raw" + "\x03h:1" + "\x01k\x01v\x00"
	sampleEnding  = "\x10\x00\x00\x00" + "\x05" + "\x02no" + "\x01\x01" + "\x01h\x011\x00" + "\x01t\x012\x00"
	sampleHeader  = "\x09\x00\x00\x00" + "\x01h\x011\x01h\x012\x00"
)

func TestFormat(t *testing.T) {
	t.Parallel()
	var o opening
	message, err := o.parse([]byte(sampleOpening + "message"))
	require.NoError(t, err)
	require.Equal(t, "message", string(message))
	require.Equal(t, opening{stream: true, maxResponse: 300, method: "/s/m", subtype: "raw", authority: "h:1", metadata: metadata.Pairs("k", "v")}, o)
	require.Equal(t, sampleOpening, string(o.appendTo(nil)))

	var e ending
	message, err = e.parse([]byte(sampleEnding + "message"))
	require.NoError(t, err)
	require.Equal(t, "message", string(message))
	require.Equal(t, ending{
		code: codes.NotFound, text: "no", hasHeader: true, hasMessage: true, header: metadata.Pairs("h", "1"), trailer: metadata.Pairs("t", "2"),
	}, e)
	require.Equal(t, sampleEnding, string(e.appendTo(nil)))

	require.NoError(t, e.takeHeader([]byte(sampleHeader)))
	require.Equal(t, metadata.Pairs("h", "1", "h", "2"), e.header)
	require.Equal(t, sampleHeader, string(encodeHeader(e.header)))
	require.Equal(t, []frameKind{0, 1, 2}, []frameKind{frameMessage, frameHeader, frameEnd})
}

func TestFieldsOfALaterReleaseAreSkipped(t *testing.T) {
	t.Parallel()
	message, err := new(ending).parse([]byte(strings.Replace(sampleEnding, "\x10", "\x13", 1) + "new" + "message"))
	require.NoError(t, err)
	require.Equal(t, "message", string(message))
}

func TestDamageGivesAnErrorOrSomethingWhole(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 0))
	for sample, parse := range map[string]func([]byte) ([]byte, error){
		sampleOpening: new(opening).parse,
		sampleEnding:  new(ending).parse,
		sampleHeader:  func(b []byte) ([]byte, error) { return nil, new(ending).takeHeader(b) },
	} {
		for cut := range len(sample) {
			_, err := parse([]byte(sample[:cut]))
			require.Error(t, err, "%q", sample[:cut])
		}
		for range 5000 {
			damaged := []byte(sample)
			for range 1 + random.IntN(12) {
				damaged[random.IntN(len(damaged))] = []byte{0, 1, 0x7f, 0x80, 0xff}[random.IntN(5)]
			}
			require.NotPanics(t, func() { _, _ = parse(damaged) }, "%q", damaged)
		}
	}
}
