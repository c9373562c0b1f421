package grpclink

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/ucxrx/ucxrx/link"
)

const (
	// minSize leaves room for an ordinary call's opening or status.
	minSize = 64 << 10
	// envelope is room for all that may come with a message: a header, a trailer and a status.
	envelope = 3 * maxMetadata
	// leastBudget is link's default MaxBytes.
	leastBudget = 256 << 20
)

var noLogger = slog.New(slog.DiscardHandler)

// newNode by default takes messages of up to maxRecv bytes.
func newNode(cfg link.Config, maxRecv int) (*link.Node, error) {
	if cfg.MaxSize == 0 {
		cfg.MaxBytes = cmp.Or(cfg.MaxBytes, max(maxRecv+envelope, leastBudget))
		cfg.MaxSize = min(maxRecv+envelope, cfg.MaxBytes)
	}
	if cfg.MaxSize < minSize {
		return nil, fmt.Errorf("grpclink: Link.MaxSize or MaxBytes is %d: use at least %d, and limit messages as in gRPC", cfg.MaxSize, minSize)
	}
	return link.New(cfg)
}

// largestMessage is what link's limits leave of gRPC's. It holds on both paths.
func largestMessage(cfg link.Config) int {
	return min(cmp.Or(cfg.MaxSize, cfg.MaxBytes, maxMessage), maxMessage)
}
