package address

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// addressFormat1 must stay readable. A new format gets a sample of its own.
var addressFormat1 = strings.Join([]string{
	"55435852", "01", "010d01", // magic, format, UCX 1.13.1
	"00200000", "00000100", // TCP segments
	"40200000", "40000000", "80000000", "40200000", "40000000", "80000000", // sysv and posix
	"000102030405060708090a0b0c0d0e0f", "f90000f000000000", "d2040000", "07000000", "3930000000000000", // origin
	"6e6174697665", // UCX's address
	"a07fb176",     // checksum
}, "")

func TestAddressFormat1(t *testing.T) {
	sample, err := hex.DecodeString(addressFormat1)
	require.NoError(t, err)
	h, b, err := Open(sample)
	require.NoError(t, err)
	require.Equal(t, Body{Native: []byte("native")}, b)
	require.Equal(t, ucx.Version{Major: 1, Minor: 13, Patch: 1}, h.UCX)
	require.Equal(t, Agreed{8192, 65536, 8256, 64, 128, 8256, 64, 128}, h.Agreed)
	require.Equal(t, Origin{[16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 0xf00000f9, 1234, 7, 12345}, h.Origin)
	require.Equal(t, sample, Seal(h, b))

	sample[len(magic)] = 2
	body := sample[:len(sample)-crc32.Size]
	_, _, err = Open(binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, castagnoli)))
	require.ErrorContains(t, err, "format 2")
}

// To an older reader, all of the body is UCX's address.
func TestNetworkAddressFollowsTheNativeOne(t *testing.T) {
	h, b := Header{UCX: ucx.Version{Major: 1, Minor: 13}}, Body{Native: []byte("native"), Network: []byte("net")}
	sealed := Seal(h, b)
	require.Equal(t, sealed, Seal(h, Body{Native: []byte("nativenet\x03\x00\x00\x00UCXRnet1")}))
	_, got, err := Open(sealed)
	require.NoError(t, err)
	require.Equal(t, b, got)

	overlong := Body{Native: []byte("nativenet\x09\x00\x00\x00UCXRnet1")}
	_, got, err = Open(Seal(h, overlong))
	require.NoError(t, err)
	require.Equal(t, overlong, got)
}

func TestFeaturesFollowTheNativeAddress(t *testing.T) {
	h := Header{UCX: ucx.Version{Major: 1, Minor: 13}}
	b := Body{Native: []byte("native"), Features: Features{RMA: 0x0201, ActiveMessages: true}, Network: []byte("net")}
	sealed := Seal(h, Body{Native: []byte("native\x01\x02\x00\x00\x00\x00\x00\x00\x01UCXRuse1net\x03\x00\x00\x00UCXRnet1")})
	require.Equal(t, sealed, Seal(h, b))
	_, got, err := Open(sealed)
	require.NoError(t, err)
	require.Equal(t, b, got)
}

// keyFormat1 must stay readable too.
var keyFormat1 = strings.Join([]string{
	"5543584b", "01", "010d01", // magic, format, UCX 1.13.1
	"0700000000000000", "0010000000000000", "6400000000000000", // owner, address, size
	"6e6174697665", // UCX's key
	"d4e5a856",     // checksum
}, "")

func TestKeyFormat1(t *testing.T) {
	sample, err := hex.DecodeString(keyFormat1)
	require.NoError(t, err)
	h, native, err := OpenKey(sample)
	require.NoError(t, err)
	require.Equal(t, KeyHeader{keyMagic, 1, ucx.Version{Major: 1, Minor: 13, Patch: 1}, 7, 4096, 100}, h)
	require.Equal(t, sample, SealKey(h, native))

	h.UCX.Minor = 99
	require.ErrorContains(t, h.CheckPeer(nil), "use one version")
	sample[len(keyMagic)] = 2
	_, _, err = OpenKey(appendChecksum(sample[:len(sample)-crc32.Size]))
	require.ErrorContains(t, err, "format 2")
}
