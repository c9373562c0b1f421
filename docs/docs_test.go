package docs_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/manual"
)

func TestCodeBlocks(t *testing.T) {
	blocks := manual.Blocks(t, "..")
	require.ElementsMatch(t, []string{"go", "sh", "text"}, slices.Collect(maps.Keys(blocks)), "other kinds go unchecked")

	var snippets []byte
	for _, name := range []string{
		"snippets_test.go", "link_snippets_test.go", "bulk_snippets_test.go", "active_snippets_test.go",
		"../examples/hello/main.go",
		"../job/example_test.go", "../grpclink/example_test.go", "../grpclink/examples/greeter/main.go",
	} {
		code, err := os.ReadFile(name)
		require.NoError(t, err)
		snippets = append(snippets, code...)
	}
	unindent := func(code string) string { return strings.ReplaceAll(code, "\t", "") }
	for _, block := range blocks["go"] {
		require.Contains(t, unindent(string(snippets)), unindent(block), "copy the block into a snippets file")
	}
	for _, block := range blocks["sh"] {
		out, err := exec.Command("bash", "-n", "-c", block).CombinedOutput()
		require.NoError(t, err, "%s", out)
		for _, script := range regexp.MustCompile(`scripts/[\w-]+`).FindAllString(block, -1) {
			_, err := exec.LookPath(filepath.Join("..", script))
			require.NoError(t, err)
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	for page, text := range manual.Pages(t, "..") {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if match[2] != "" {
				content, err := os.ReadFile(target)
				require.NoError(t, err)
				anchors := regexp.MustCompile(`[^#\w\n -]`).ReplaceAllString(strings.ToLower(string(content)), "")
				require.True(t, strings.Contains(strings.ReplaceAll(anchors, " ", "-"), "#-"+match[2]+"\n"), "%s: %s", page, match[0])
			}
		}
	}
}
