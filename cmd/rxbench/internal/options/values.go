package options

import (
	"cmp"
	"fmt"
	"regexp"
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

// parseTransport also takes UCX's name for a whole family. It refuses the name of
// a part, since the run could then use another part under that name.
func parseTransport(text string, choices []harness.Transport) (harness.Transport, error) {
	family, whole := harness.Family(strings.ToLower(strings.TrimSpace(text)))
	switch {
	case !slices.Contains(choices, family):
		return parseChoice(text, choices)
	case !whole:
		return "", fmt.Errorf("%q is only part of a family; use %s, within which UCX chooses", text, family)
	}
	return family, nil
}

func parseNumber[T int | int64](text string, low, high T) (T, error) {
	n, err := strconv.ParseInt(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 10, 64)
	if err != nil || n < int64(low) || n > int64(high) {
		return 0, fmt.Errorf("%q will not do; write a number from %d to %d in plain digits", text, low, high)
	}
	return T(n), nil
}

func parseDuration(text string, example, low, high time.Duration) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d < low || d > high {
		return 0, fmt.Errorf("%q will not do; write a time from %v to %s with its unit, like %v",
			text, low, strings.TrimSuffix(high.String(), "0m0s"), example)
	}
	return d, nil
}

func parseCPUs(text string) ([]int, error) {
	allowed, err := harness.AllowedCPUs()
	if err != nil {
		return nil, err
	}
	return parseCPUsAmong(text, allowed)
}

// cpuSyntax is an item of taskset's lists: 3, 0-3, or 0-6:2 for every second CPU.
var cpuSyntax = regexp.MustCompile(`^(\d{1,9})(?: *- *(\d{1,9})(?::([1-9]\d{0,8}))?)?$`)

// parseCPUsAmong checks each CPU, since the kernel drops unusable ones in silence.
func parseCPUsAmong(text string, allowed []int) ([]int, error) {
	var cpus []int
	for item := range strings.SplitSeq(text, ",") {
		m := cpuSyntax.FindStringSubmatch(strings.TrimSpace(item))
		if m == nil {
			return nil, fmt.Errorf("%q is no CPU or range like 0-3; choose from %s", item, harness.FormatCPUs(allowed))
		}
		first, _ := strconv.Atoi(m[1]) // the syntax admits only numbers that fit
		last, _ := strconv.Atoi(cmp.Or(m[2], m[1]))
		stride, _ := strconv.Atoi(cmp.Or(m[3], "1"))
		if first > last {
			return nil, fmt.Errorf("the range runs backwards; write %d-%d", last, first)
		}
		for cpu := first; cpu <= last; cpu += stride {
			if !slices.Contains(allowed, cpu) {
				return nil, fmt.Errorf("%d is not a usable CPU; choose from %s", cpu, harness.FormatCPUs(allowed))
			}
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}
