package setup

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/ucp"
)

func TestUCXIsNeverLeftItsTCP(t *testing.T) {
	for list, want := range map[string]allowed{
		"": {socket: true, ucx: "^tcp"}, " ALL ": {socket: true, ucx: "^tcp"}, "tcp": {socket: true}, `\tcp`: {socket: true},
		"sm, TCP\r\n": {socket: true, ucx: "sm"}, "rc_x,sm": {ucx: "rc_x,sm"}, "rc,tcp:aux": {ucx: "rc"},
		"^mm": {socket: true, ucx: "^mm,tcp"}, "^tcp,posix": {ucx: "^posix,tcp"}, "^tcp": {ucx: "^tcp"},
	} {
		t.Setenv("UCX_TLS", list)
		for _, cfg := range []ucp.Config{{}, {Transports: []string{list}}, {Settings: map[string]string{"TLS": list}}} {
			got, err := readTransports(cfg)
			require.NoError(t, err)
			got.given = ""
			require.Equal(t, want, got, "%q in %+v", list, cfg)
		}
	}
}

func TestConfigBeatsTheEnvironment(t *testing.T) {
	t.Setenv("UCX_TLS", "rc")
	got, err := readTransports(ucp.Config{Transports: []string{"sm"}, Settings: map[string]string{"TLS": "tcp"}})
	require.NoError(t, err)
	require.Equal(t, allowed{ucx: "sm", given: `UCX.Transports is "sm"`}, got)
	got, err = readTransports(ucp.Config{Settings: map[string]string{"TLS": "tcp"}})
	require.NoError(t, err)
	require.True(t, got.socket)
}

func TestSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	l, err := Open(Config{UCX: ucp.Config{Settings: map[string]string{" ucx_tls": "tcp\r\n"}}})
	require.NoError(t, err)
	require.Equal(t, allowed{socket: true, given: `UCX_TLS is "tcp"`}, l.allowed)
	require.NoError(t, l.Close())
	_, err = Open(Config{UCX: ucp.Config{Settings: map[string]string{"tls": "tcp", "UCX_TLS": "sm"}}})
	require.ErrorContains(t, err, "has TLS twice")
}
