package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

// fields lists each path in a JSON document with its type. An array's elements
// share a path. The format's version is listed with its value.
func fields(t *testing.T, text []byte) map[string]bool {
	found := map[string]bool{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		found[fmt.Sprintf("%s is %T", path, value)] = true
		switch value := value.(type) {
		case map[string]any:
			for name, v := range value {
				walk(path+"."+name, v)
			}
		case []any:
			for _, v := range value {
				walk(path+"[]", v)
			}
		}
	}
	var doc map[string]any
	require.NoError(t, json.Unmarshal(text, &doc))
	walk("", doc)
	found[fmt.Sprint("the version is ", doc["format_version"])] = true
	return found
}

// marksOfOtherRows are optional fields that set an entry apart. The sample has rows with them, and compare has none.
var marksOfOtherRows = regexp.MustCompile(`\.(placement|cancellable|fast_tcp|depth|backlog|base\.source) is `)

// A sample is what its command once printed. Replace it only with a new version.
func TestJSONKeepsEveryFieldOfItsSample(t *testing.T) {
	t.Parallel()
	const brief = " --rounds 1 --time 2ms --json"
	for name, run := range map[string]func(*testing.T) *process{
		"run":   func(t *testing.T) *process { return start(t, "-n 100 -w 10 --json") },
		"ranks": func(t *testing.T) *process { return launch(t, 3, "-n 100 -w 10 --json") },
		"compare": func(t *testing.T) *process {
			return prepareCompare(t, "--only latency-tcp,large-buffer"+brief).start()
		},
		"workload": func(t *testing.T) *process { return prepareCompare(t, "--dist uniform --clients 2"+brief).start() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sample, err := os.ReadFile(filepath.Join("testdata", name+".json"))
			require.NoError(t, err)
			now := fields(t, []byte(run(t).exits(0).stdout.String()))
			for field := range fields(t, sample) {
				assert.True(t, now[field] || marksOfOtherRows.MatchString(field), "it no longer holds that %s", field)
			}
		})
	}
}

func TestStoredJSONOpensWhole(t *testing.T) {
	t.Parallel()
	for name, doc := range map[string]report.Report{
		"run": new(report.Pair), "ranks": new(report.Ranks), "compare": new(report.Comparison), "workload": new(report.Comparison),
	} {
		sample, err := os.ReadFile(filepath.Join("testdata", name+".json"))
		require.NoError(t, err)
		decoder := json.NewDecoder(bytes.NewReader(sample))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(doc), name)
		again, err := doc.JSON()
		require.NoError(t, err)
		assert.Equal(t, string(sample), string(again), name)
	}
}
