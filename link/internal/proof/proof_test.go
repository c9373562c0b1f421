//go:build linux && cgo && !ucxrx_noucx

package proof

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const host = "0123456789abcdef0123456789abcdef"

func TestOnlyOneClientWithTheTokenAndTheHostClaimsASegment(t *testing.T) {
	server, err := New(host)
	require.NoError(t, err)
	defer server.Close()
	for _, wrong := range []struct {
		token []byte
		host  string
	}{{nil, host}, {make([]byte, 16), host}, {server.Token(), "another"}} {
		_, err = Claim(server.ID, wrong.token, wrong.host)
		require.ErrorIs(t, err, errNoProof)
	}
	require.ErrorIs(t, server.Check(), errNoProof)

	client, err := Claim(server.ID, server.Token(), host)
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, server.Check())
	_, err = Claim(server.ID, server.Token(), host)
	require.ErrorIs(t, err, errNoProof)

	server.Put([]byte("address"))
	require.Equal(t, "address", string(client.Take()))
	require.Empty(t, server.Take(), "a side is never given its own")
}

// A server could name any segment of the client's host, and guess what it begins with.
func TestSegmentThatOthersCanWriteProvesNothing(t *testing.T) {
	for mode, size := range map[int]int{0o666: segmentSize, ownerOnly: segmentSize + 1} {
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, size, mode)
		require.NoError(t, err)
		s, err := attach(id)
		require.NoError(t, err)
		defer s.Close()
		_, err = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
		require.NoError(t, err)
		copy(s.content.host[:], host)
		before := slices.Clone(s.mem)
		_, err = Claim(id, s.Token(), host)
		require.ErrorIs(t, err, errNoProof)
		require.Equal(t, before, s.mem)
	}
}
