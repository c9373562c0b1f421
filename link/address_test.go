package link_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/link"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for want, texts := range map[[2]string][]string{
		{"tcp", "host:1"}:   {"host:1", " host:1\r\n", "tcp://host:1", "TCP://host:1/", "dns:///host:1", "DNS:host:1", "passthrough:///host:1"},
		{"tcp", "[::1]:1"}:  {"[::1]:1", "tcp://[::1]:1"},
		{"tcp", ":1"}:       {":1"},
		{"tcp", "dns:1"}:    {"dns:1"},
		{"tcp", "tcp:1"}:    {"tcp:1"},
		{"unix", "/run/s"}:  {"/run/s", "unix:///run/s", "Unix:/run/s"},
		{"unix", "s"}:       {"unix:s", "unix://s"},
		{"unix", "s.sock"}:  {"s.sock"},
		{"unix", "./a://b"}: {"./a://b"},
		{"unix", "@s"}:      {"@s", "unix-abstract:s"},
	} {
		for _, text := range texts {
			network, addr, err := link.ParseAddress(text)
			require.NoError(t, err, text)
			require.Equal(t, want, [2]string{network, addr}, text)
		}
	}
}

func TestOtherAddressesAreRefusedAndLeftToADialer(t *testing.T) {
	t.Parallel()
	for cause, texts := range map[string][]string{
		"needs a resolver or a protocol": {"ucx://host:1", "https://host:1", "xds:///service", "dns://server/host:1"},
		"is no address with a port":      {"", "host", "host:", "host:70000", "host:1 2", "::1", "unix:"},
	} {
		for _, text := range texts {
			network, addr, err := link.ParseAddress(text)
			require.ErrorContains(t, err, cause, text)
			require.ErrorContains(t, err, "use host:port", text)
			require.Equal(t, "tcp "+text, network+" "+addr)
		}
	}
}
