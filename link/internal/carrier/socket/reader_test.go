package socket

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/recycle"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// newPool fails the test unless every buffer has come back by its end.
func newPool(t *testing.T) *recycle.Pool {
	var out atomic.Int32 // the pool's timer unmaps too, even as it closes
	pool := recycle.New(0, recycle.System{
		Map:     func(size int) ([]byte, error) { out.Add(1); return make([]byte, size), nil },
		MapSlab: func(int) ([]byte, error) { return nil, errors.ErrUnsupported },
		Trim:    func([]byte) {},
		Unmap:   func([]byte) { out.Add(-1) },
	})
	t.Cleanup(func() {
		pool.Close()
		tp.Eventually(t, tp.Patience, "every buffer has come back", func() bool { return out.Load() == 0 })
	})
	return pool
}

// outcome is all that a reader has made of some bytes.
type outcome struct {
	Frames  []byte
	Chunks  []string // each with how many bytes of frames came before it
	Memory  []byte
	Failure string
}

const gap = 0xee

// read has a connection take stream in pieces of up to most bytes. It expects three chunks:
// one in 100 spans with gaps between them, a long one, and one that it discards.
func read(t *testing.T, stream []byte, most int, seed uint64) (o outcome) {
	c := (&Network{Group: new(wait.Group), Buffers: newPool(t), StallTime: time.Hour}).newConn()
	b := newBlocking(c, nil)
	c.driver, o.Memory = b, bytes.Repeat([]byte{gap}, 1000+longChunk)
	c.mu.Lock()
	defer c.mu.Unlock()
	region, err := carrier.NewRegion(o.Memory)
	require.NoError(t, err)
	var scattered [][]byte
	for i := range 100 {
		scattered = append(scattered, o.Memory[10*i:][:3])
	}
	for id, spans := range [][][]byte{scattered, {nil, o.Memory[1000:]}, {o.Memory[:13]}} {
		require.NoError(t, c.Expect(wire.ChunkID(id), &carrier.Memory{Region: region}, spans))
	}
	c.Discard(2)
	c.sink = carrier.Sink{
		Pack: func(pack *carrier.Block) error {
			require.LessOrEqual(t, len(pack.Mem), max(2*pack.Len, recycle.Page), "a pack keeps at most twice its size")
			o.Frames = append(o.Frames, pack.Mem[:pack.Len]...)
			return nil
		},
		Chunk: func(id wire.ChunkID, size int, discarded bool) error {
			o.Chunks = append(o.Chunks, fmt.Sprint(len(o.Frames), id, size, discarded))
			return nil
		},
		Fail: func(err error) {
			o.Failure = err.Error()
			c.Stop()
		},
	}
	for random := rand.New(rand.NewPCG(seed, 1)); len(stream) > 0; {
		n := min(1+random.IntN(most), len(stream))
		b.feed(stream[:n])
		stream = stream[n:]
	}
	c.Stop()
	require.NoError(t, region.Close(), "nothing has kept the region")
	return o
}

const longChunk = 200<<10 + 5

func frame(k wire.Kind, value uint32, size int) []byte {
	whole, payload := wire.Grow(make([]byte, 0, wire.Length(size)), k.With(value), size)
	for i := range payload {
		payload[i] = byte(i % 199)
	}
	return whole
}

func TestReaderPutsEverythingInItsPlace(t *testing.T) {
	small, large := frame(wire.Message, 1, 5), frame(wire.Reply, 2, wire.MaxWhole)
	long := frame(wire.Chunk, 1, longChunk)
	stream := slices.Concat(small, frame(wire.Chunk, 2, 13), long, frame(wire.Chunk, 0, 300), large, large, large, small, frame(wire.Abort, 0, 0))
	for _, most := range []int{1, 7, 5000, 100 << 10, 1 << 30} {
		o := read(t, stream, most, 1)
		require.True(t, bytes.Equal(slices.Concat(small, large, large, large, small), o.Frames))
		require.Equal(t, []string{"16 2 13 true", "16 1 204805 false", "16 0 300 false"}, o.Chunks)
		require.Equal(t, []byte{0, 1, 2, gap, gap, gap, gap, gap, gap, gap, 3}, o.Memory[:11])
		require.True(t, bytes.Equal(long[wire.WordSize:][:longChunk], o.Memory[1000:]))
		require.Contains(t, o.Failure, "it dropped this connection")
	}
}

// FuzzReader holds for any bytes: only whole frames that suit their kind come out, no byte lands
// outside a chunk's spans, nothing leaks, and it makes no difference where the reads are cut.
func FuzzReader(f *testing.F) {
	f.Add(slices.Concat(frame(wire.Call, 0, 9), frame(wire.Chunk, 0, 300), frame(wire.Done, 0, 0), []byte{1}), uint16(0), uint16(3))
	f.Add(slices.Concat(frame(wire.Chunk, 2, 13), frame(wire.Chunk, 0, 0), frame(wire.Abort, 0, 10)), uint16(0), uint16(20))
	f.Add(frame(wire.Message, 0, 100), uint16(3000), uint16(60000))
	f.Add(frame(wire.Chunk, 1, longChunk)[:128], uint16(2000), uint16(9000))
	f.Fuzz(func(t *testing.T, part []byte, repeats, most uint16) {
		stream := bytes.Repeat(part, 1+min(int(repeats), 400<<10/(len(part)+1)))
		o := read(t, stream, len(stream)+1<<30, 0)
		for rest := o.Frames; len(rest) > 0; {
			_, size, ok := wire.Next(rest)
			require.True(t, ok)
			rest = rest[wire.Length(size):]
		}
		for i, b := range o.Memory[:1000] {
			require.True(t, i%10 < 3 || b == gap, "byte %d lies in no span", i)
		}
		require.True(t, reflect.DeepEqual(o, read(t, stream, 1+len(stream)/1000+int(most), uint64(most))))
	})
}
