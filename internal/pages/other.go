//go:build !linux

package pages

// Protection has no list of mappings to read here.
func Protection(p []byte) (readOnly bool, err error) { return probe(p) }

func choosePageSize([]byte, bool) {}
