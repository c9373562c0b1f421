package tuning

import (
	"fmt"
	"strings"
)

// Respell gives a copy of a user's settings, with each name in capitals and without "UCX_".
func Respell(typed map[string]string) (map[string]string, error) {
	settings := make(map[string]string)
	for name, value := range typed {
		name = strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "UCX_")
		value = strings.TrimSpace(value)
		if other, twice := settings[name]; twice && other != value {
			return nil, fmt.Errorf("ucp: Settings has %s twice, with different values: keep one", name)
		}
		settings[name] = value
	}
	return settings, nil
}

// Names gives those in a user's lists, where commas or spaces part them.
func Names(lists ...string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
}

// List joins such lists into one, as UCX takes it.
func List(lists []string) string { return strings.Join(Names(lists...), ",") }
