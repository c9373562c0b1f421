package tuning

import "strings"

// Meant gives the variable that an unknown one is a slip for, or "". It knows only the two that decide
// whether peers are reached. Any other name may be that of another release's setting, or of none at all.
func Meant(variable string) string {
	variable = strings.ToUpper(variable)
	switch {
	case !strings.HasPrefix(variable, "UCX"): // it may be another program's, such as UCC_TLS
	case slips(variable, "UCX_TLS") <= 1 || slips(variable, "UCX_TRANSPORTS") <= 1:
		return "UCX_TLS"
	case slips(variable, "UCX_NET_DEVICES") <= 2 || slips(variable, "UCX_DEVICES") <= 1:
		return "UCX_NET_DEVICES"
	}
	return ""
}

// slips counts the letters that are missing, added, wrong or swapped, up to three.
func slips(typed, meant string) int {
	const most = 3
	var count func(a, b string, sofar int) int
	count = func(a, b string, sofar int) int {
		switch {
		case a == "" || b == "":
			return min(sofar+len(a)+len(b), most)
		case a[0] == b[0]:
			return count(a[1:], b[1:], sofar)
		case sofar+1 == most:
			return most
		}
		least := min(count(a[1:], b, sofar+1), count(a, b[1:], sofar+1), count(a[1:], b[1:], sofar+1))
		if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
			least = min(least, count(a[2:], b[2:], sofar+1))
		}
		return least
	}
	return count(typed, meant, 0)
}
