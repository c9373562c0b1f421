package grpclink

import (
	"fmt"
	"strings"

	"github.com/ucxrx/ucxrx/link"
)

// authorityOf gives the one that grpc-go would send. With ownDialer, any target will do.
func authorityOf(text string, ownDialer bool) (string, error) {
	network, addr, err := link.ParseAddress(text)
	switch {
	case err != nil && !ownDialer:
		return "", fmt.Errorf("grpclink: %w", err)
	case network == "unix":
		return "localhost", nil
	case strings.HasPrefix(addr, ":"):
		return "localhost" + addr, nil
	}
	return addr, nil
}
