package engine

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCacheReusesWithinItsLimitAndDropsWhatIsUnused(t *testing.T) {
	const page = 4 << 10
	c := NewCache(3 * page)
	defer c.Close()
	get := func(size int) []byte {
		mem, err := c.Get(size)
		require.NoError(t, err)
		return mem
	}
	kept := func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.bytes
	}
	one, two, other, huge := get(page), get(page+1), get(page), get(8*page)
	require.Len(t, two, 2*page)
	one[0] = 1
	c.Put(one)
	require.EqualValues(t, 1, get(page - 1)[0])

	c.Put(one)
	c.Put(two)
	c.Put(other)
	require.Equal(t, 2*page, kept(), "the largest has made room")
	c.Put(huge)
	require.Equal(t, 8*page, kept(), "the last one stays alone")
	c.dropUnused()
	c.dropUnused()
	require.Zero(t, kept())
}
