package options

import (
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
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

// People also write commas and points within a number, as in 65,536 or 1,5k. Such
// a size is refused, since a guess would measure sizes that nobody asked for.

const unitPattern = `( *(?i:[kmg]i?b?|b|bytes?))`

var (
	groupedSize   = regexp.MustCompile(`^[1-9]\d{0,2}(?:[,.' _]\d{3})+` + unitPattern + `?$`)
	groupedCommas = regexp.MustCompile(`\b([1-9]\d{0,2}(?:,\d{3})+)` + unitPattern + `?\b`)
	decimalComma  = regexp.MustCompile(`^(\d{1,3}),((?:5|25|75) *(?i:[kmg]i?b?))$`)
	groupedPoint  = regexp.MustCompile(`^([1-9]\d{0,2})\.(\d{3})` + unitPattern + `$`)

	dropSeparators = strings.NewReplacer(",", "", ".", "", "'", "", " ", "", "_", "").Replace
)

// respell gives the spelling that parseSize takes for one size with separators.
func respell(text string) (size string, ok bool) {
	if decimalComma.MatchString(text) {
		return strings.Replace(text, ",", ".", 1), true
	}
	return dropSeparators(text), groupedSize.MatchString(text)
}

// checkPoint refuses 4.096k, but not 1.125k: eighths are the fractions that people mean.
func checkPoint(text string, asFraction int) error {
	m := groupedPoint.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	if thousandths, _ := strconv.Atoi(m[2]); thousandths%125 == 0 && thousandths != 0 {
		return nil
	}
	return fmt.Errorf("%q is ambiguous; write %s for thousands, or %d for a fraction", text, dropSeparators(text), asFraction)
}

// checkCommas refuses a list in which a comma may be part of a number. Shape
// alone does not tell, since 8,256 and 100,200,300 have it too.
func checkCommas(list string) error {
	const ambiguous = "%q is ambiguous; write %s for one size, or %s for several"
	list = strings.TrimSpace(list)
	if m := decimalComma.FindStringSubmatch(list); m != nil {
		return fmt.Errorf(ambiguous, list, m[1]+"."+m[2], m[1]+"B,"+m[2])
	}
	for _, m := range groupedCommas.FindAllStringSubmatch(list, -1) {
		groups, powersOfTwo := strings.Split(m[1], ","), true
		for i, group := range groups {
			n, _ := strconv.Atoi(group) // at most three digits
			groups[i] = strconv.Itoa(n)
			powersOfTwo = powersOfTwo && bits.OnesCount(uint(n)) == 1
		}
		whole, _ := strconv.Atoi(dropSeparators(m[1])) // too long a number is no multiple of anything
		alone := m[0] == list && len(groups) == 2
		if strings.Contains(m[1], ",0") || !powersOfTwo && (alone || whole%1024 == 0) {
			return fmt.Errorf(ambiguous, m[0], dropSeparators(m[1])+m[2], strings.Join(groups, "B,")+m[2])
		}
	}
	return nil
}
