package grpclink

import (
	"fmt"
	"strings"

	"github.com/ucxrx/ucxrx/internal/target"
)

// authorityOf gives the one that grpc-go would send. With ownDialer, any target will do.
func authorityOf(text string, ownDialer bool) (string, error) {
	to, err := target.Parse(text)
	switch {
	case err != nil && !ownDialer:
		return "", fmt.Errorf("grpclink: %w", err)
	case to.Network == "unix":
		return "localhost", nil
	case strings.HasPrefix(to.Address, ":"):
		return "localhost" + to.Address, nil
	}
	return to.Address, nil
}
