package link

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/ucp"
)

func FuzzNote(f *testing.F) {
	for _, n := range []note{
		{Type: noteHello, Name: "a", UCX: ucp.Version(), MaxSize: 1}, {Type: noteHello, UCX: "."}, {Type: noteRefusal, Reason: "no\n"},
		{Type: noteShutdown, Seen: new(uint64), Shutdown: true},
	} {
		var b bytes.Buffer
		require.NoError(f, writeNote(&b, n))
		f.Add(b.Bytes())
	}
	f.Add([]byte("UCXL\x01\xff\xff\xff\xff"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if n, err := readNote(bytes.NewReader(data), noteShutdown); err == nil {
			p := new(Peer)
			p.hearRefusal(n)
			require.Equal(t, n.Seen != nil && *n.Seen == 0, p.calls.unseen(&call{of: caller{enrolled: true}}))
		}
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
	timed := appendRecord(appendTimeout(make([]byte, 0, packSize), newTimeout(time.Second)), kindCall, 1, []byte("hello"))
	f.Add(uint64(0), timed)
	f.Add(uint64(0), timed[:recordHeader])
	f.Add(uint64(0), appendRecord(appendTimeout(make([]byte, 0, packSize), 1), kindMessage, 1, nil))
	f.Fuzz(func(t *testing.T, tag uint64, data []byte) {
		require.Equal(t, ucp.Tag(tag), parseHeader(ucp.Tag(tag)).tag())
		has := checkPack(data, packableMax)
		if has.count == 0 {
			return
		}
		// Whatever passes the check must be safe to take apart.
		n, pack := new(Node), &frame{kind: kindPack, data: data, has: has}
		p := &Peer{node: n, queue: queue{frameList: frameList{first: pack}}}
		n.ready.push(&p.queue.ready, p)
		p.noteCalls(pack)
		require.Equal(t, has.calls, p.requests.awaited)
		taken := 0
		for range has.count {
			m := n.take(p)
			require.Less(t, int(m.place.offset)/recordHeader/64, len(m.f.released))
			taken += recordSize(len(m.Bytes()))
			if m.IsCall() && !p.requests.find(m.label.call).of.deadline.IsZero() {
				taken += recordHeader
			}
		}
		require.Nil(t, n.ready.first)
		require.Len(t, data, taken)
	})
}

func FuzzFailure(f *testing.F) {
	f.Add(uint16(formFailure), packFailure(&RemoteError{Code: 1, Text: "no\n"}))
	f.Add(uint16(formTooLarge), []byte("code\xff\x1b[2J\u2028"))
	f.Add(uint16(formFailure), bytes.Repeat([]byte{0xc3}, maxFailure))
	f.Add(uint16(formFailure), []byte{1})
	f.Add(uint16(formExpired), []byte{})
	f.Fuzz(func(t *testing.T, seq uint16, data []byte) {
		if h := (header{kind: kindReply, seq: uint32(seq)}); form(seq) == formPlain || !h.hasValidForm(len(data)) {
			return
		}
		err := failureIn(t.Context(), &frame{form: form(seq), mem: data, data: data})
		var remote *RemoteError
		require.ErrorAs(t, err, &remote)
		require.True(t, utf8.ValidString(remote.Text) && len(remote.Text) <= maxReason)
		require.False(t, strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }), "%q", err)
		require.Equal(t, remote, parseFailure(packFailure(remote)), "it can be passed on")
	})
}

func FuzzRequest(f *testing.F) {
	for _, last := range [][2]int{{90, 10}, {91, 10}, {-1, 1}, {math.MaxInt, 2}, {0, math.MaxUint32}} {
		f.Add([]byte(startRequest(nil, new(key), 100).add(0, 1).add(last[0], last[1])))
	}
	f.Add([]byte(startRequest(nil, new(key), -1)))
	f.Add([]byte(startRequest(nil, new(key), math.MaxInt).add(0, maxPiece).add(0, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := pieceRequest(data)
		if !pieceHeader(0, formRead, 0).hasValidForm(len(data)) {
			return
		}
		size, ok := r.check()
		if !ok {
			return
		}
		// Whatever passes must lie within any region that holds its reach.
		require.True(t, r.reach() >= 0 && size <= maxPiece && r.ranges() <= maxRanges)
		for i := range r.ranges() {
			offset, length := r.at(i)
			require.True(t, offset >= 0 && uint64(offset)+uint64(length) <= uint64(r.reach()))
			size -= length
		}
		require.Zero(t, size)
	})
}

// Over RDMA, only a piece of one extent goes without a copy.
func TestLargeExtentsGetPiecesOfTheirOwn(t *testing.T) {
	const large = 64 << 10
	for alone, want := range map[bool][]int{false: {pieceSize, 2*large + 31}, true: {20, large, large, pieceSize, 11}} {
		tr := &transfer{local: new(Region), left: []Extent{{Len: 10}, {Len: 10}, {Len: large}, {Len: large}, {Len: pieceSize + 1}, {Len: 10}}}
		var sizes []int
		for a := new(askedPiece); len(tr.left) > 0; sizes = append(sizes, a.size) {
			a.cut(tr, nil, alone)
		}
		require.Equal(t, want, sizes)
	}
}

func FuzzTimeout(f *testing.F) {
	for _, left := range []int64{math.MinInt64, 0, 1, 1<<24 + 1, 0x7fc00000, 0xff800000, int64(time.Hour), math.MaxInt64} {
		f.Add(left)
	}
	f.Fuzz(func(t *testing.T, left int64) {
		heard := timeout(left).duration()
		require.True(t, heard >= 0 && heard <= longestTimeout, "any bits are a time that can be added")

		want, sent := min(max(time.Duration(left), 1), longestTimeout), newTimeout(time.Duration(left))
		require.NotZero(t, sent)
		require.GreaterOrEqual(t, sent.duration(), want)
		require.LessOrEqual(t, sent.duration(), want+want/1e6)
	})
}

// Each byte is a step: a call arrives, is cancelled (also before it has arrived) or is answered.
func FuzzCancels(f *testing.F) {
	f.Add([]byte{0, 0, 1, 5, 9, 0, 2, 6, 10, 3, 0, 13})
	f.Fuzz(func(t *testing.T, steps []byte) {
		var r requests
		for _, step := range steps {
			switch id := uint32(step / 4); step % 4 {
			case 0:
				r.arrive()
			case 1:
				r.cancel(id, formCancelled)
			case 2:
				if e := r.find(id); e != nil && e.id < r.arrived {
					r.settle(e)
				}
			case 3:
				r.cancel(^id, formExpired)
			}
		}
		awaited := 0
		for e := range r.all() {
			require.Less(t, e.id, r.arrived+mostOvertaken)
			if e.of.gaveUp == formPlain {
				require.Less(t, e.id, r.arrived)
				awaited++
			}
		}
		require.Equal(t, awaited, r.awaited, "or Shutdown would wait for ever")
	})
}

func TestCallsThatAreNeverAnsweredAreForgotten(t *testing.T) {
	var r requests
	for range mostRequests + 1 {
		r.arrive()
	}
	require.Less(t, r.count, mostRequests)
	require.Equal(t, r.count, r.awaited)
	require.Nil(t, r.find(0))
	require.NotNil(t, r.unanswered(0), "it can still be answered")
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
		"UCXL\x01\x00\x00\x00\x1d" + `{"type":"hello","calls":true}`:                  {Type: noteHello, Calls: true},
		"UCXL\x01\x00\x00\x00\x1f" + `{"type":"hello","regions":true}`:                {Type: noteHello, Regions: true},
		"UCXL\x01\x00\x00\x00\x2c" + `{"type":"shutdown","seen":0,"shutdown":true}`:   {Type: noteShutdown, Seen: new(uint64), Shutdown: true},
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

	require.Equal(t, []form{1, 2, 3, 4}, []form{formFailure, formTooLarge, formCancelled, formExpired})
	require.Equal(t, "\x94\x01\x00\x00no", string(packFailure(&RemoteError{Code: 404, Text: "no"})))
	require.Equal(t, "\x29\x6b\x6e\x4e\x00\x00\x02\x00\x09\x00\x00\x00\x00\x00\x01\x00",
		string(appendRecord(appendTimeout(make([]byte, 0, 16), newTimeout(time.Second)), kindCall, 9, nil)))

	require.Equal(t, []form{5, 6, 7, 8, 9}, []form{formRead, formWrite, formReadData, formWriteData, formVerdict})
	require.Equal(t, []verdict{0, 1, 2, 3, 4, 5}, []verdict{verdictReady, verdictWritten, verdictNoKey, verdictOutside, verdictForbidden, verdictNoMemory})
	require.Equal(t, ucp.Tag(0xe0000c09_00000207), pieceHeader(3, formVerdict, 7|uint32(verdictNoKey)<<verdictShift).tag())
	k := key([]byte("sixteen secrets!\x00\x01\x00\x00\x00\x00\x00\x00"))
	require.EqualValues(t, 256, k.regionSize())
	require.Equal(t, string(k[:])+"\x09\x00\x00\x00\x00\x00\x00\x00"+"\x04\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00",
		string(startRequest(nil, &k, 9).add(4, 5)))
}
