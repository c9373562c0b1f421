package recycle

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// testPool takes its memory from the kernel, and counts its mappings.
type testPool struct {
	*Pool
	t        *testing.T
	mappings int
	noSlabs  bool
}

func newTestPool(t *testing.T, limit int) *testPool {
	p := &testPool{t: t}
	mapPages := func(size int) ([]byte, error) {
		p.mappings++
		return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	}
	p.Pool = New(limit, System{
		Map: mapPages,
		MapSlab: func(size int) ([]byte, error) {
			if p.noSlabs {
				return nil, unix.ENOMEM
			}
			return mapPages(size)
		},
		Trim:  func(mem []byte) { require.NoError(t, unix.Madvise(mem, unix.MADV_DONTNEED)) },
		Unmap: func(mem []byte) { p.mappings--; require.NoError(t, unix.Munmap(mem)) },
	})
	return p
}

func (p *testPool) get(size int) []byte {
	mem, err := p.Get(size)
	require.NoError(p.t, err)
	return mem
}

func TestPoolReusesWithinItsLimitAndRetiresWhatIsUnused(t *testing.T) {
	p := newTestPool(t, 3*Page)
	defer p.Close()
	kept := func() int {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.spare
	}
	one, two, other, huge := p.get(0), p.get(Page+1), p.get(Page), p.get(2*largestCarved)
	require.Len(t, two, 2*Page)
	one[0] = 1
	p.Put(one)
	require.EqualValues(t, 1, p.get(Page - 1)[0])

	p.Put(one)
	p.Put(two)
	p.Put(other)
	require.Equal(t, 2*Page, kept(), "the largest has made room")
	p.Put(huge)
	require.Equal(t, len(huge), kept(), "the last one stays alone")
	p.retireUnused()
	p.retireUnused()
	require.Zero(t, kept())
	require.Zero(t, p.mappings)
}

func TestBuffersShareFewMappingsAndGiveTheirPagesBack(t *testing.T) {
	p := newTestPool(t, 0)
	p.Close() // so that each buffer is retired as it comes back
	buffers := make([][]byte, 4096)
	for i := range buffers {
		buffers[i] = p.get(Page)
		buffers[i][0], buffers[i][Page-1] = 1, byte(i)
	}
	require.Equal(t, 10, p.mappings)
	for i := 0; i < len(buffers); i += 2 {
		p.Put(buffers[i])
		require.Zero(t, buffers[i][0], "its page has gone")
		require.Equal(t, byte(i+1), buffers[i+1][Page-1], "and not its neighbour's")
	}
	for i := 0; i < len(buffers); i += 2 {
		buffers[i] = p.get(Page)
	}
	require.Equal(t, 10, p.mappings, "the gaps are used again")

	p.noSlabs = true
	for _, mem := range append(buffers, p.get(Page)) {
		p.Put(mem)
	}
	require.Zero(t, p.mappings)
}
