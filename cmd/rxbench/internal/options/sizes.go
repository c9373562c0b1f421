package options

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

var (
	sizeSyntax = regexp.MustCompile(`^(?:(\d+) *(?:b|bytes?)?|(\d+(?:\.\d+)?) *([kmgt])(?:i|b|ib)?)$`)
	unitSyntax = regexp.MustCompile(`^(?i:[kmg]i?b|[kmgb]|bytes?)(?:$|,|\.\.)`)
)

// parseSize reads every unit as a power of 1,024. ucx_perftest ignores a unit.
func parseSize(text string) (int, error) {
	text = strings.TrimSpace(text)
	m := sizeSyntax.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		if size, ok := respell(text); ok {
			return 0, fmt.Errorf("%q is not a size; write %s", text, size)
		}
		return 0, fmt.Errorf("%q is not a size; write one like 8, 4k or 1MiB, or with --sizes 8,4k or 1..4MiB", text)
	}
	binary := m[1]
	if binary == "" {
		binary = m[2] + m[3] + "ib"
	}
	size, err := humanize.ParseBytes(binary)
	if err != nil || size > harness.MaxSize {
		return 0, fmt.Errorf("%s is too large; use at most %s", text, humanize.IBytes(harness.MaxSize))
	}
	return int(size), checkPoint(text, int(size))
}

// parseSizes reads a comma-separated list of sizes and doubling ranges.
func parseSizes(text string) ([]int, error) {
	if err := checkCommas(text); err != nil {
		return nil, err
	}
	var sizes []int
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "..")
		if !isRange {
			to = from
		}
		first, err := parseSize(from)
		if err != nil {
			return nil, err
		}
		last, err := parseSize(to)
		if err != nil {
			return nil, err
		}
		if first > last {
			return nil, fmt.Errorf("the range runs backwards; write %s..%s", strings.TrimSpace(to), strings.TrimSpace(from))
		}
		for size := first; size < last; size = max(2*size, 1) {
			sizes = append(sizes, size)
		}
		sizes = append(sizes, last)
	}
	return sizes, nil
}
