package address

import (
	"encoding/hex"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// A change of this sample needs a new format.
var addressFormat2 = strings.Join([]string{
	"55435852", "02", "010d01", // magic, format, UCX 1.13.1
	"00200000", "00000100", // TCP segments
	"40200000", "40000000", "80000000", "40200000", "40000000", "80000000", // sysv and posix
	"000102030405060708090a0b0c0d0e0f", "f90000f000000000", "d2040000", "07000000", "3930000000000000", // origin
	"00", "02", "01", "0102000000000000", // NativePeers, ports, active messages, RMA
	"06000000", "6e6174697665", "6e6574", // UCX's two addresses
}, "")

func sealedSample(t *testing.T, text string) []byte {
	sample, err := hex.DecodeString(text)
	require.NoError(t, err)
	return appendChecksum(sample)
}

func TestAddressFormat2(t *testing.T) {
	sample := sealedSample(t, addressFormat2)
	h, b, err := Open(sample)
	require.NoError(t, err)
	require.Equal(t, Body{Native: []byte("native"), Network: []byte("net")}, b)
	require.Equal(t, ucx.Version{Major: 1, Minor: 13, Patch: 1}, h.UCX)
	require.Equal(t, Agreed{8192, 65536, 8256, 64, 128, 8256, 64, 128}, h.Agreed)
	require.Equal(t, Origin{[16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 0xf00000f9, 1234, 7, 12345}, h.Origin)
	require.Equal(t, Traits{Ports: GuardedPorts, ActiveMessages: true}, h.Traits)
	require.Equal(t, Owner(0x0201), h.RMA)
	require.Equal(t, sample, Seal(h, b))

	_, _, err = Open(sealedSample(t, strings.Replace(addressFormat2, "060000006e", "0a0000006e", 1)))
	require.ErrorContains(t, err, "holds no UCX address")
}

// Another format may have any length.
func TestAddressOfAnotherFormatIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{"5543585201": "format 1", "5543585203" + addressFormat2[10:]: "format 3"} {
		_, _, err := Open(sealedSample(t, text))
		require.ErrorContains(t, err, "has "+want+", and this ucxrx reads format 2")
	}
}

func TestGreetingFormat2(t *testing.T) {
	h, _, err := Open(sealedSample(t, addressFormat2))
	require.NoError(t, err)
	const sample Greeting = 0x554352_02_d1a940_0a
	require.Equal(t, sample, h.Greeting())
	require.Equal(t, h.Traits, sample.Traits())
	require.NoError(t, sample.CheckPeer(h))
	require.ErrorContains(t, (sample + 1<<formatBit).CheckPeer(h), "format 3")
	require.ErrorIs(t, Greeting(0).CheckPeer(h), ErrNativePeer)

	for want, change := range map[string]func(*Header){
		"NativePeers is false at the peer": func(h *Header) { h.Traits.NativePeers = true },
		"UCXRX_FIXES":                      func(h *Header) { h.Traits.Ports = OpenPorts },
		"TCP_RX_SEG_SIZE":                  func(h *Header) { h.Agreed[1]++ },
	} {
		other := h
		change(&other)
		require.ErrorContains(t, sample.CheckPeer(other), want)
	}
	h.Traits.Ports = NoPorts
	require.NoError(t, sample.CheckPeer(h), "without TCP at one end, the guard does not matter")
}

// So does a change of this one.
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
	require.ErrorContains(t, h.CheckPeer(0), "use one version")
	sample[len(keyMagic)] = 2
	_, _, err = OpenKey(appendChecksum(sample[:len(sample)-crc32.Size]))
	require.ErrorContains(t, err, "format 2")
}
