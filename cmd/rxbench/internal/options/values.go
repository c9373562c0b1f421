package options

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// parseChoice ignores case and surrounding space, and any - or _.
func parseChoice[T ~string](text string, choices []T) (T, error) {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	names := make([]string, len(choices))
	for i, c := range choices {
		if names[i] = string(c); strings.EqualFold(bare(names[i]), bare(strings.TrimSpace(text))) {
			return c, nil
		}
	}
	last := len(names) - 1
	return "", fmt.Errorf("%q is unknown; use %s or %s", text, strings.Join(names[:last], ", "), names[last])
}

func parseNumber[T int | int64](text string, low, high T) (T, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, 64)
	if err != nil || n < int64(low) || n > int64(high) {
		return 0, fmt.Errorf("%q will not do; write a number from %d to %d in plain digits", text, low, high)
	}
	return T(n), nil
}

func parseDuration(text string) (time.Duration, error) {
	return time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
}

func parseTimeout(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err != nil || d < harness.MinTimeout || d > harness.MaxTimeout {
		return 0, fmt.Errorf("%q will not do; write a time from 1s to 1h with its unit, like 30s", text)
	}
	return d, nil
}

// parseCPUs checks each CPU, since the kernel drops unusable ones in silence.
func parseCPUs(text string) ([]int, error) {
	allowed, err := harness.AllowedCPUs()
	if err != nil {
		return nil, err
	}
	var cpus []int
	for item := range strings.SplitSeq(text, ",") {
		cpu, err := strconv.Atoi(strings.TrimSpace(item))
		if err != nil || !slices.Contains(allowed, cpu) {
			return nil, fmt.Errorf("%q is not a usable CPU; choose from %s", item, harness.FormatCPUs(allowed))
		}
		cpus = append(cpus, cpu)
	}
	return cpus, nil
}
