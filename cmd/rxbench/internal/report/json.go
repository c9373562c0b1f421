package report

import (
	"encoding/json"
	"io"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

// FormatVersion rises when a field of Document goes or changes its meaning.
const FormatVersion = 1

// Document is the JSON output.
type Document struct {
	FormatVersion int            `json:"format_version"`
	Status        Status         `json:"status"`
	Error         string         `json:"error,omitempty"`
	Run           *bench.Run     `json:"run,omitempty"`
	Results       []bench.Result `json:"results"`
}

type jsonWriter struct {
	w   io.Writer
	doc Document
}

// NewJSON returns the format that writes one Document, however the run ends.
func NewJSON(w io.Writer) Writer {
	return &jsonWriter{w, Document{FormatVersion: FormatVersion, Results: []bench.Result{}}}
}

func (j *jsonWriter) Start(r bench.Run) error {
	j.doc.Run = &r
	return nil
}

func (j *jsonWriter) Result(r bench.Result) error {
	j.doc.Results = append(j.doc.Results, r)
	return nil
}

func (j *jsonWriter) End(s Status, err error) error {
	if j.doc.Status = s; s == Failed {
		j.doc.Error = err.Error()
	}
	enc := json.NewEncoder(j.w)
	enc.SetIndent("", "  ")
	return enc.Encode(j.doc)
}
