package grpclink_test

import (
	"go/build"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModulesStayApart(t *testing.T) {
	t.Parallel()
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	var ours []string
	for _, path := range pkg.Imports {
		if name, ok := strings.CutPrefix(path, "github.com/ucxrx/ucxrx"); ok {
			ours = append(ours, name)
		}
	}
	require.Equal(t, []string{"/link"}, ours, "users may have any later ucxrx, which keeps only its public API")

	main, err := os.ReadFile("../go.mod")
	require.NoError(t, err)
	require.Contains(t, string(main), "\ngo 1.24.0\n")
	require.NotContains(t, string(main), "grpc")
}
