package wire

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func packOf(frames map[Header]string) []byte {
	pack := make([]byte, 0, MaxPack)
	for h, text := range frames {
		var payload []byte
		pack, payload = Grow(pack, h, len(text))
		copy(payload, text)
	}
	return pack
}

// These samples are docs/wire.md's. A change to any needs a new version.
func TestVersion4(t *testing.T) {
	for sample, want := range map[string]Note{
		"UCXL\x04\x00\x00\x00\x69" + `{"type":"hello","name":"a","max_size":1024,"routes":{"rdma":"no","socket":""},"ucx":"1.13.1","host":"h"}` + "\n": {
			Type: NoteHello, Name: "a", MaxSize: 1024, Routes: map[Route]string{ViaRDMA: "no", ViaSocket: ""}, UCX: "1.13.1", Host: "h",
		},
		"UCXL\x04\x00\x00\x00\x2a" + `{"type":"welcome","routes":{"memory":""}}` + "\n":       {Type: NoteWelcome, Routes: map[Route]string{ViaMemory: ""}},
		"UCXL\x04\x00\x00\x00\x30" + `{"type":"challenge","segment":5,"token":"AQID"}` + "\n": {Type: NoteChallenge, Segment: 5, Token: []byte{1, 2, 3}},
		"UCXL\x04\x00\x00\x00\x11" + `{"type":"proof"}` + "\n":                                {Type: NoteProof},
		"UCXL\x04\x00\x00\x00\x2f" + `{"type":"address","number":3,"address":"AQID"}` + "\n":  {Type: NoteAddress, Number: 3, Address: []byte{1, 2, 3}},
		"UCXL\x04\x00\x00\x00\x11" + `{"type":"wired"}` + "\n":                                {Type: NoteWired},
		"UCXL\x04\x00\x00\x00\x1e" + `{"type":"pass","reason":"no"}` + "\n":                   {Type: NotePass, Reason: "no"},
		"UCXL\x04\x00\x00\x00\x14" + `{"type":"accepted"}` + "\n":                             {Type: NoteAccepted},
		"UCXL\x04\x00\x00\x00\x10" + `{"type":"done"}` + "\n":                                 {Type: NoteDone},
	} {
		got, err := ReadNote(strings.NewReader(sample), want.Type)
		require.NoError(t, err)
		require.Equal(t, want, got)
		var written strings.Builder
		require.NoError(t, WriteNote(&written, want))
		require.Equal(t, sample, written.String())
	}
	_, err := ReadNote(strings.NewReader("UCXL\x04\x00\x00\x00\x20"+`{"type":"refusal","reason":"no"}`), NoteWelcome)
	require.EqualError(t, err, `link: refused: "no"`)

	for i, k := range []Kind{
		Call, StreamCall, Message, Mail, ToCallee, ToCaller, Reply, Failure, TooLarge, Cancel, Expire, Open, Close, InboxCredit,
		SharedCredit, MailboxCredit, Dry, Offer, Commit, Withdraw, Decline, Pull, Read, Write, Verdict, Refuse, Shutdown, Goodbye,
		Chunk, Done, Abort,
	} {
		require.EqualValues(t, i+1, k)
	}
	require.Equal(t, "\x09\x00\x00\x00\x02\x00\x00\x03hi\x00\x00\x00\x00\x00\x00", string(packOf(map[Header]string{Message.With(9): "hi"})))
	require.Equal(t, "\x94\x01\x00\x00no", string(NewFailure(404, "no")))
	require.Equal(t, []Denial{0, 1, 2, 3}, []Denial{Unwanted, NoMemory, NoMappings, NoAddressSpace})
	require.Equal(t, []Outcome{0, 1, 2, 3, 4, 5}, []Outcome{Ready, Written, NoKey, Outside, Forbidden, Unserved})
	k := Key([]byte("sixteen secrets!\x00\x01\x00\x00\x00\x00\x00\x00"))
	require.EqualValues(t, 256, k.Size())
	require.Equal(t, string(k[:])+"\x09\x00\x00\x00\x00\x00\x00\x00"+"\x04\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00",
		string(StartRequest(nil, &k, 9).Add(4, 5)))
}

func FuzzNote(f *testing.F) {
	for _, n := range []Note{{Type: NoteHello, Name: "a", MaxSize: 1}, {Type: NoteHello, UCX: "."}, {Type: NoteRefusal, Reason: "no\n"}, {Type: "a\nb"}} {
		var b bytes.Buffer
		require.NoError(f, WriteNote(&b, n))
		f.Add(b.Bytes())
	}
	f.Add([]byte("UCXL\x04\xff\xff\xff\xff"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := ReadNote(bytes.NewReader(data), NoteHello)
		if err == nil {
			err = n.CheckGreeting()
		}
		if err != nil {
			require.NotContains(t, err.Error(), "\n", "a peer's text stays on one line")
			return
		}
		require.True(t, n.Type == NoteHello && n.MaxSize > 0 && len(n.Name) <= MaxName)
	})
}

// Whatever passes Next must be safe for the parser of its kind, and be written the same again.
func FuzzPack(f *testing.F) {
	offer := string(new(Words).Of(uint64(Call.With(1)), 100))
	pack := packOf(map[Header]string{Call.With(1): "8 bytes.hello", Message.With(2): "", Failure.With(3): "code\xff\x1b[2J", Offer.With(4): offer})
	f.Add(pack)
	f.Add(pack[:len(pack)-1])
	f.Add(packOf(map[Header]string{TooLarge.With(0): strings.Repeat("\xc3", codeSize+MaxText), Call.With(0): "short"}))
	f.Add(packOf(map[Header]string{Pull.With(0): string(StartRequest(nil, new(Key), 1).Add(0, 1)), Kind(200).With(0): ""}))
	f.Fuzz(func(t *testing.T, rest []byte) {
		for h, size, ok := Next(rest); ok; h, size, ok = Next(rest) {
			payload := rest[WordSize:][:size]
			require.Equal(t, rest[:WordSize+size], packOf(map[Header]string{h: string(payload)})[:WordSize+size])
			require.True(t, h.Kind() >= Call && h.Kind() <= Goodbye && Length(size) <= MaxPack)
			checkPayload(t, h.Kind(), payload)
			rest = rest[Length(size):]
		}
	})
}

func checkPayload(t *testing.T, k Kind, payload []byte) {
	switch k {
	case Call, StreamCall:
		require.GreaterOrEqual(t, Timeout(Word(payload, 0)).Duration(), time.Duration(0))
	case Failure, TooLarge:
		code, text := ParseFailure(payload)
		require.True(t, utf8.ValidString(text) && len(text) <= MaxText)
		sameCode, sameText := ParseFailure(NewFailure(code, text))
		require.True(t, sameCode == code && sameText == text, "it can be passed on")
	case Offer:
		if h, size, ok := ParseOffer(payload, 1000); ok {
			require.True(t, size >= 0 && size <= 1000 && h.Kind() >= Call && h.Kind() <= Reply)
		}
	case Pull, Read, Write:
		checkRequest(t, payload)
	}
}

// checkRequest requires that whatever passes lies within any region that holds its reach.
func checkRequest(t *testing.T, r Request) {
	size, ok := r.Check()
	if !ok {
		return
	}
	require.True(t, r.Reach() >= 0 && size <= MaxPiece && r.Ranges() <= MaxRanges)
	for i := range r.Ranges() {
		offset, length := r.Range(i)
		require.True(t, offset >= 0 && uint64(offset)+uint64(length) <= uint64(r.Reach()))
		size -= length
	}
	require.Zero(t, size)
}

func FuzzRequest(f *testing.F) {
	for _, last := range [][2]int{{90, 10}, {91, 10}, {-1, 1}, {math.MaxInt, 2}, {0, math.MaxUint32}} {
		f.Add([]byte(StartRequest(nil, new(Key), 100).Add(0, 1).Add(last[0], last[1])))
	}
	f.Add([]byte(StartRequest(nil, new(Key), -1)))
	f.Add([]byte(StartRequest(nil, new(Key), math.MaxInt).Add(0, MaxPiece).Add(0, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= requestHead && len(data) <= MaxRequest {
			checkRequest(t, data)
		}
	})
}

func FuzzTimeout(f *testing.F) {
	for _, left := range []int64{math.MinInt64, -1, 0, 1, int64(time.Hour), math.MaxInt64} {
		f.Add(left)
	}
	f.Fuzz(func(t *testing.T, left int64) {
		heard := Timeout(left).Duration()
		require.True(t, heard >= 0 && heard <= longestTimeout, "any bits are a time that can be added")

		deadline := time.Now().Add(time.Duration(left / 2))
		sent := TimeoutOf(deadline)
		require.NotZero(t, sent)
		require.GreaterOrEqual(t, sent.Duration(), min(time.Until(deadline), longestTimeout), "a handler never gives up before its caller")
	})
}
