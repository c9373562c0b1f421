package link

import (
	"bytes"
	"strings"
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
		count := checkPack(data, packableMax).count
		if count == 0 {
			return
		}
		// Whatever passes the check must be safe to take apart.
		n := new(Node)
		n.ready.push(&Peer{node: n, queue: queue{first: &frame{kind: kindPack, data: data}}})
		taken := 0
		for range count {
			m := n.take(n.ready.first)
			require.Less(t, int(m.place.offset)/recordHeader/64, len(m.f.released))
			taken += recordSize(len(m.Bytes()))
		}
		require.Nil(t, n.ready.first)
		require.Len(t, data, taken)
	})
}

// These samples of version 1 must stay readable. A new version gets its own.
func TestWireVersion1(t *testing.T) {
	for sample, want := range map[string]note{
		"UCXL\x01\x00\x00\x00\x55" + `{"type":"hello","name":"a","ucx":"1.13.1","max_size":1024,"host":"h","fast_tcp":true}`: {
			Type: noteHello, Name: "a", UCX: "1.13.1", MaxSize: 1024, Host: "h", FastTCP: true,
		},
		"UCXL\x01\x00\x00\x00\x2e" + `{"type":"welcome","number":3,"address":"AQID"}`: {Type: noteWelcome, Number: 3, Address: ucp.Address{1, 2, 3}},
		"UCXL\x01\x00\x00\x00\x10" + `{"type":"ready"}`:                               {Type: noteReady},
		"UCXL\x01\x00\x00\x00\x13" + `{"type":"accepted"}`:                            {Type: noteAccepted},
		"UCXL\x01\x00\x00\x00\x29" + `{"type":"goodbye","frames":5,"replies":2}`:      {Type: noteGoodbye, Frames: 5, Replies: 2},
		"UCXL\x01\x00\x00\x00\x0f" + `{"type":"done"}`:                                {Type: noteDone},
	} {
		got, err := readNote(strings.NewReader(sample), want.Type)
		require.NoError(t, err)
		require.Equal(t, want, got)
		var written strings.Builder
		require.NoError(t, writeNote(&written, want))
		require.Equal(t, sample, written.String())
	}
	_, err := readNote(strings.NewReader("UCXL\x01\x00\x00\x00\x2a"+`{"type":"refusal","reason":"no","later":1}`), noteWelcome)
	require.EqualError(t, err, `link: refused: "no"`)

	require.Equal(t, header{kindGrant, 3, 5, 9}, parseHeader(0xe0000c05_00000009))
	require.Equal(t, []kind{0, 1, 2, 3, 4, 5, 6}, []kind{kindMessage, kindCall, kindPack, kindAsk, kindUnask, kindReply, kindCredit})
	require.Equal(t, "\x09\x00\x00\x00\x02\x00\x01\x00hi\x00\x00\x00\x00\x00\x00", string(appendRecord(make([]byte, 0, 16), kindCall, 9, []byte("hi"))))
}
