package report

import (
	"io"
	"strconv"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/session"
)

const eraseLine = "\r\x1b[K"

// ProgressLine keeps one line of a terminal up to date. A failed write is no
// reason to end a run, so it reports none.
type ProgressLine struct {
	w     io.Writer
	line  [128]byte
	shown bool
}

// NewProgressLine returns a line that draws on w.
func NewProgressLine(w io.Writer) *ProgressLine { return &ProgressLine{w: w} }

// Show redraws the line. It allocates nothing, as allocations are being counted.
func (l *ProgressLine) Show(p session.Progress) {
	b := AppendSize(append(l.line[:0], eraseLine...), p.Size)
	if p.Warmup {
		b = append(b, ", warming up"...)
	}
	b = strconv.AppendInt(append(b, ": "...), p.Iterations, 10)
	b = append(b, " iterations"...)
	if p.Limit.Time == 0 {
		b = strconv.AppendInt(append(b, " ("...), 100*p.Iterations/p.Limit.Count, 10)
		b = append(b, "%)"...)
	}
	_, _ = l.w.Write(b)
	l.shown = true
}

// Clear makes room for other output.
func (l *ProgressLine) Clear() {
	if l.shown {
		_, _ = io.WriteString(l.w, eraseLine)
		l.shown = false
	}
}
