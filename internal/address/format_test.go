package address

import (
	"encoding/hex"
	"hash/crc32"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// A change of this sample needs a new format.
var addressFormat3 = strings.Join([]string{
	"55435852", "03", "010d01", // magic, format, UCX 1.13.1
	"00200000", "00000100", // TCP segments
	"40200000", "40000000", "80000000", "40200000", "40000000", "80000000", // sysv and posix
	"000102030405060708090a0b0c0d0e0f", "f90000f000000000", "3930000000000000", // origin
	"00", "02", "01", "0102000000000000", // NativePeers, ports, active messages, RMA
	"01", "00", "581b070000000000", "0200", "06000000", // RDMA, IgnoresPIDs, alias, the count of IPs, the size of Native
	"00000000000000000000ffffc0000201", "18", "fd000000000000000000000000000001", "40", // IPs
	"6e6174697665", "6e6574", // UCX's two addresses
}, "")

func sealedSample(t *testing.T, text string) []byte {
	sample, err := hex.DecodeString(text)
	require.NoError(t, err)
	return appendChecksum(sample)
}

func TestAddressFormat3(t *testing.T) {
	sample := sealedSample(t, addressFormat3)
	h, b, err := Open(sample)
	require.NoError(t, err)
	ips := []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("fd00::1/64")}
	require.Equal(t, Body{IPs: ips, Native: []byte("native"), Network: []byte("net")}, b)
	require.Equal(t, ucx.Version{Major: 1, Minor: 13, Patch: 1}, h.UCX)
	require.Equal(t, Agreed{8192, 65536, 8256, 64, 128, 8256, 64, 128}, h.Agreed)
	require.Equal(t, Origin{[16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 0xf00000f9, 12345}, h.Origin)
	require.Equal(t, Traits{Ports: GuardedPorts, ActiveMessages: true}, h.Traits)
	require.Equal(t, Owner(0x0201), h.RMA)
	require.True(t, h.RDMA)
	require.EqualValues(t, 7000, h.Alias.Port())
	require.Equal(t, sample, Seal(h, b))

	for _, tooLarge := range []string{"02000a000000", "030006000000"} {
		_, _, err = Open(sealedSample(t, strings.Replace(addressFormat3, "020006000000", tooLarge, 1)))
		require.ErrorContains(t, err, "holds no UCX address")
	}
}

// Another format may have any length.
func TestAddressOfAnotherFormatIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{"5543585201": "format 1", "5543585204" + addressFormat3[10:]: "format 4"} {
		_, _, err := Open(sealedSample(t, text))
		require.ErrorContains(t, err, "has "+want+", and this ucxrx reads format 3")
	}
}

func TestGreetingFormat3(t *testing.T) {
	h, _, err := Open(sealedSample(t, addressFormat3))
	require.NoError(t, err)
	const sample Greeting = 0x554352_03_d1a940_0a
	require.Equal(t, sample, h.Greeting())
	require.Equal(t, h.Traits, sample.Traits())
	require.NoError(t, sample.CheckPeer(h))
	require.ErrorContains(t, (sample + 1<<formatBit).CheckPeer(h), "format 4")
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
