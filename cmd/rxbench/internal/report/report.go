// Package report prints results for people and for programs.
package report

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/dustin/go-humanize"
)

// Format is the form of a report.
type Format int

// The formats.
const (
	Table Format = iota
	CSV
	JSON
	Benchstat
)

// Status says how a run ended.
type Status string

// The ways to end.
const (
	Complete    Status = "complete"
	Interrupted Status = "interrupted"
	Failed      Status = "failed"
)

// formatVersion rises when a field of any report goes or changes its meaning.
const formatVersion = 1

// Head opens every JSON report.
type Head struct {
	FormatVersion int    `json:"format_version"`
	Status        Status `json:"status"`
	Error         string `json:"error,omitempty"`
}

func (h *Head) head() *Head { return h }

// Report is what a run has found.
type Report interface {
	head() *Head
	// JSON is the whole report as one document.
	JSON() ([]byte, error)
}

const eraseLine = "\r\x1b[K"

// Output is where a report goes.
type Output struct {
	W      io.Writer
	Format Format
	// Terminal has the progress line. It is nil for none.
	Terminal io.Writer
}

// Progress replaces the terminal's last line. A failed write is no reason to end a run.
func (o Output) Progress(text string) {
	if o.Terminal != nil {
		_, _ = io.WriteString(o.Terminal, eraseLine+text)
	}
}

// printIn prints text if it is in the chosen format.
func (o Output) printIn(f Format, text string) (err error) {
	if o.Format == f {
		o.Progress("")
		_, err = io.WriteString(o.W, text)
	}
	return err
}

// End completes r after a run that ended with err, however early. It returns
// the error to show, which is a signal if there was one.
func (o Output) End(ctx context.Context, r Report, err error) error {
	head := Head{FormatVersion: formatVersion, Status: Complete}
	if err != nil && ctx.Err() != nil {
		head.Status, err = Interrupted, context.Cause(ctx)
	} else if err != nil {
		head.Status, head.Error = Failed, err.Error()
	}
	*r.head() = head
	text, textErr := r.JSON()
	return errors.Join(err, textErr, o.printIn(JSON, string(text)))
}

func encode(r Report, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	err := encoder.Encode(r)
	return text.Bytes(), err
}

// figure drops decimals as numbers grow.
func figure(v float64) string {
	switch {
	case v < 10:
		return fmt.Sprintf("%.3f", v)
	case v < 1000:
		return fmt.Sprintf("%.1f", v)
	}
	return humanize.Comma(int64(math.Round(v)))
}

func checkedNote(validate bool) string {
	if validate {
		return ", every byte checked"
	}
	return ""
}
