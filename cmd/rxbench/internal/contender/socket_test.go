package contender

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

func TestSocketChoosesItsNetwork(t *testing.T) {
	for setup, want := range map[harness.Setup]string{
		{Transport: harness.SHM}: "unix",
		{Transport: harness.TCP}: "tcp",
		{Transport: harness.SHM, Variant: harness.Variant{OverTCP: true}}: "tcp",
	} {
		setup.Leader = true
		end, err := openSocket(t.Context(), setup)
		require.NoError(t, err)
		assert.Equal(t, want, end.(*socket).listener.Addr().Network(), "%+v", setup)
		assert.NoError(t, end.Close())
	}
}
