package link

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/ucp"
)

func FuzzNote(f *testing.F) {
	for _, n := range []note{
		{Type: noteHello, Name: "a", UCX: ucp.Version(), MaxSize: 1}, {Type: noteHello, UCX: "."}, {Type: noteRefusal, Reason: "no\n"},
	} {
		var b bytes.Buffer
		require.NoError(f, writeNote(&b, n))
		f.Add(b.Bytes())
	}
	f.Add([]byte("UCXL\x01\xff\xff\xff\xff"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := readNote(bytes.NewReader(data), noteHello)
		if err == nil {
			err = checkGreeting(n)
		}
		if err != nil {
			require.NotContains(t, err.Error(), "\n", "a peer's text stays on one line")
			return
		}
		require.True(t, n.Type == noteHello && n.MaxSize > 0 && len(n.Name) <= maxName)
	})
}

func FuzzFrame(f *testing.F) {
	pack := appendRecord(appendRecord(make([]byte, 0, packSize), kindCall, 1, []byte("hello")), kindMessage, 2, nil)
	f.Add(uint64(0), pack)
	f.Add(^uint64(0), pack[:12])
	f.Fuzz(func(t *testing.T, tag uint64, data []byte) {
		require.Equal(t, ucp.Tag(tag), parseHeader(ucp.Tag(tag)).tag())
		if !validPack(data, packableMax) {
			return
		}
		// Whatever passes the check must be safe to take apart.
		n := new(Node)
		n.inbox.first = &frame{from: &Peer{node: n}, kind: kindPack, rest: data}
		taken := 0
		for n.inbox.first != nil {
			var m Message
			n.take(&m)
			require.Less(t, int(m.index)/64, len(m.f.released))
			taken += recordSize(len(m.Bytes()))
		}
		require.Len(t, data, taken)
	})
}
