package scoreboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

// formatVersion rises when a field goes or changes its meaning.
const formatVersion = 1

// Document is the JSON report.
type Document struct {
	FormatVersion int           `json:"format_version"`
	Status        report.Status `json:"status"`
	Error         string        `json:"error,omitempty"`
	compare.Results
}

// JSON is the report for programs. Failure is why the run ended early, or nil.
func JSON(r compare.Results, status report.Status, failure error) ([]byte, error) {
	doc := Document{FormatVersion: formatVersion, Status: status, Results: r}
	if status == report.Failed {
		doc.Error = failure.Error()
	}
	text, err := json.Marshal(doc)
	return append(text, '\n'), err
}

// Benchstat has a line in Go's benchmark format for each pass.
func Benchstat(r compare.Results) []byte {
	var text bytes.Buffer
	fmt.Fprintf(&text, "ucx: %s\n", r.UCX)
	for _, f := range r.Figures {
		for _, s := range f.Samples {
			fmt.Fprintf(&text, "BenchmarkCompare/work=%s/size=%s/by=%s %d %.2f ns/op %.2f MiB/s",
				strings.ReplaceAll(f.Kind(), " ", ","), contest.FormatSize(f.Size), f.Label(), s.Messages, s.Nanos, s.MiBPerSecond)
			if f.Contender != contest.Perftest {
				fmt.Fprintf(&text, " %.4f allocs/op", s.Allocs)
			}
			fmt.Fprintln(&text)
		}
	}
	return text.Bytes()
}
