package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/internal/manual"
)

// The manual's command lines name other machines, so they are parsed and not run.
func TestManualsCommandLinesAreValid(t *testing.T) {
	scripts := strings.Join(manual.Blocks(t, "../..")["sh"], "")
	lines := regexp.MustCompile(`(?m)(?:^|^(?:mpiexec|srun|flux).* )(?:rxbench|scripts/bench)( [^#\n]*)?(?:#.*)?$`).FindAllStringSubmatch(scripts, -1)
	require.NotEmpty(t, lines)
	for _, line := range lines {
		_, err := options.Parse(strings.Fields(line[1]))
		require.NoError(t, err, line[0])
	}
}
