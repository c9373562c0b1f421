package report

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/ranks"
	"github.com/ucxrx/ucxrx/ucp"
)

const ranksRow = "%-10s %9s %13s %9s %11s %9s %5s  %s\n"

// Ranks is the report of three or more ranks.
type Ranks struct {
	Head
	Ranks     int               `json:"ranks"`
	Sizes     []int             `json:"sizes_bytes"`
	Mode      harness.Contender `json:"mode"`
	Validate  bool              `json:"validate"`
	Transport harness.Transport `json:"transport_requested"`
	UCX       string            `json:"ucx_version"`
	Results   []ranks.Result    `json:"patterns"`
	out       Output
}

// StartRanks prints the heading for n ranks.
func StartRanks(out Output, n int, s harness.Setup, plan harness.Plan) (*Ranks, error) {
	r := &Ranks{
		Ranks: n, Sizes: plan.Sizes, Mode: s.Contender, Validate: plan.Validate, Transport: s.Transport,
		UCX: ucp.Version(), Results: []ranks.Result{}, out: out,
	}
	sizes := make([]string, len(r.Sizes))
	for i, size := range r.Sizes {
		sizes[i] = harness.SizeText(size)
	}
	return r, out.printIn(Table, fmt.Sprintf("%d ranks, UCX %s, mode %s%s\na round is one message each of %s; MB is 2^20 bytes\n\n"+ranksRow,
		n, r.UCX, r.Mode, checkedNote(r.Validate), strings.Join(sizes, ", "),
		"pattern", "rounds", "messages", "seconds", "msg/s", "MB/s", "lost", "over"))
}

// Result prints a row.
func (r *Ranks) Result(p ranks.Result) error {
	r.Results = append(r.Results, p)
	return r.out.printIn(Table, fmt.Sprintf(ranksRow, p.Pattern, humanize.Comma(p.Rounds), humanize.Comma(p.Messages),
		figure(p.Seconds), figure(p.Rate), figure(p.Bandwidth), humanize.Comma(p.Lost), strings.Join(p.Transports, "+")))
}

// JSON implements Report.
func (r *Ranks) JSON() ([]byte, error) { return encode(r, "") }
