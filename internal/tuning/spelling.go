package tuning

import (
	"fmt"
	"strings"
	"unicode"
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

// Unquote drops the quotes that a file of variables, such as Docker's, leaves around a value.
func Unquote(value string) string { return strings.Trim(value, "\"' \t\r\n") }

// Names gives those in a user's lists, where commas, spaces or quotes part them.
func Names(lists ...string) []string {
	return strings.FieldsFunc(strings.Join(lists, " "), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,"'`, r) })
}

// List joins such lists into one, as UCX takes it.
func List(lists []string) string { return strings.Join(Names(lists...), ",") }
