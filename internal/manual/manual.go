// Package manual lets tests read the README and the pages under docs.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// Pages maps each page's path to its text, given the repository's root.
func Pages(t testing.TB, root string) map[string]string {
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	pages := make(map[string]string)
	for _, path := range append(paths, filepath.Join(root, "README.md"), filepath.Join(root, "CHANGELOG.md")) {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		pages[path] = string(text)
	}
	return pages
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// Blocks are the code blocks of all pages, by language.
func Blocks(t testing.TB, root string) map[string][]string {
	blocks := make(map[string][]string)
	for _, text := range Pages(t, root) {
		for _, match := range fence.FindAllStringSubmatch(text, -1) {
			blocks[match[1]] = append(blocks[match[1]], match[2])
		}
	}
	return blocks
}
