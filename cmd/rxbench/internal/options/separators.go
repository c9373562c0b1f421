package options

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// People also write commas and points within a number, as in 65,536 or 1,5k. Such
// a size is refused, since a guess would measure sizes that nobody asked for.

const unitPattern = `( *(?i:[kmg]i?b?|b|bytes?))`

var (
	groupedSize  = regexp.MustCompile(`^[1-9]\d{0,2}(?:[,.' _]\d{3})+` + unitPattern + `?$`)
	decimalComma = regexp.MustCompile(`^(\d{1,3}),((?:5|25|75) *(?i:[kmg]i?b?))$`)
	groupedPoint = regexp.MustCompile(`^([1-9]\d{0,2})\.(\d{3})` + unitPattern + `$`)

	// A number's first group may follow the dots of a range, and its last precede them.
	firstGroup = regexp.MustCompile(`(?:^|\.\.) *([1-9]\d{0,2})$`)
	laterGroup = regexp.MustCompile(`^(\d{3})` + unitPattern + `? *(?:\.\..*)?$`)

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

// checkCommas refuses a list in which a comma may be part of a number.
func checkCommas(list string) error {
	list = strings.TrimSpace(list)
	if m := decimalComma.FindStringSubmatch(list); m != nil {
		return ambiguousCommas(list, m[1]+"."+m[2], m[1]+"B,"+m[2])
	}
	items := strings.Split(list, ",")
	for i, item := range items {
		first := firstGroup.FindStringSubmatch(item)
		if first == nil {
			continue
		}
		var err error // about the longest number that begins here
		n := groupedNumber{groups: []string{first[1]}}
		for _, item := range items[i+1:] {
			later := laterGroup.FindStringSubmatch(item)
			if later == nil {
				break
			}
			n.groups, n.unit = append(n.groups, later[1]), later[2]
			if n.plausible(len(n.groups) == len(items)) {
				err = ambiguousCommas(n.join(","), n.join(""), n.asList())
			}
			if item != later[1] {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func ambiguousCommas(text, one, several string) error {
	return fmt.Errorf("%q is ambiguous; write %s for one size, or %s for several", text, one, several)
}

// groupedNumber is neighbours in a list that have the shape of one number with
// commas between its thousands.
type groupedNumber struct {
	groups []string
	unit   string
}

func (n groupedNumber) join(separator string) string {
	return strings.Join(n.groups, separator) + n.unit
}

func (n groupedNumber) values() []int {
	values := make([]int, len(n.groups))
	for i, group := range n.groups {
		values[i], _ = strconv.Atoi(group) // at most three digits
	}
	return values
}

// asList spells the groups as sizes, which their units keep apart.
func (n groupedNumber) asList() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(n.values()), "[]"), " ", "B,") + n.unit
}

// plausible reports whether someone may have meant one number. Shape alone does
// not tell, since 8,256 has it too. alone means that the list has nothing else.
func (n groupedNumber) plausible(alone bool) bool {
	size, err := parseSize(n.join(""))
	values := n.values()
	switch {
	case slices.ContainsFunc(n.groups, func(group string) bool { return group[0] == '0' }):
		return true
	case err != nil || !slices.ContainsFunc(values, func(v int) bool { return !powerOfTwo(v) }):
		return false
	case !alone:
		return powerOfTwo(size)
	}
	risingSeries := len(values) > 2 && slices.IsSorted(values)
	return !risingSeries || n.unit == "" && size%(1<<10) == 0
}

func powerOfTwo(n int) bool { return bits.OnesCount(uint(n)) == 1 }
