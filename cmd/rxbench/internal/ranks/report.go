package ranks

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

// FormatVersion rises when a field of Document goes or changes its meaning.
const FormatVersion = 1

// Document is the JSON report of three or more ranks.
type Document struct {
	FormatVersion int             `json:"format_version"`
	Status        report.Status   `json:"status"`
	Error         string          `json:"error,omitempty"`
	Ranks         int             `json:"ranks"`
	Sizes         []int           `json:"sizes_bytes"`
	Mode          bench.Mode      `json:"mode"`
	Validate      bool            `json:"validate"`
	Transport     bench.Transport `json:"transport_requested"`
	UCX           string          `json:"ucx_version"`
	Results       []Result        `json:"patterns"`
}

// Result is what all ranks together received in one pattern.
type Result struct {
	Pattern    Pattern  `json:"pattern"`
	Rounds     int64    `json:"rounds"`
	Messages   int64    `json:"messages"`
	Bytes      int64    `json:"bytes"`
	Lost       int64    `json:"lost"`
	Seconds    float64  `json:"seconds"`
	Rate       float64  `json:"messages_per_second"`
	Bandwidth  float64  `json:"mib_per_second"`
	Transports []string `json:"transports"`
}

const tableRow = "%-10s %9s %13s %9s %11s %9s %5s  %s\n"

// Heading is the top of the table.
func (d Document) Heading() string {
	sizes := make([]string, len(d.Sizes))
	for i, size := range d.Sizes {
		sizes[i] = string(report.AppendSize(nil, size))
	}
	checked := ""
	if d.Validate {
		checked = ", every byte checked"
	}
	return fmt.Sprintf("%d ranks, UCX %s, mode %s%s\na round is one message each of %s; MB is 2^20 bytes\n\n"+tableRow,
		d.Ranks, d.UCX, d.Mode, checked, strings.Join(sizes, ", "),
		"pattern", "rounds", "messages", "seconds", "msg/s", "MB/s", "lost", "over")
}

// Row is r's line of the table.
func (r Result) Row() string {
	return fmt.Sprintf(tableRow, r.Pattern, humanize.Comma(r.Rounds), humanize.Comma(r.Messages), report.Figure(r.Seconds),
		report.Figure(r.Rate), report.Figure(r.Bandwidth), humanize.Comma(r.Lost), strings.Join(r.Transports, "+"))
}
