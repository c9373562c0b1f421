package report

import (
	"io"
	"strconv"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

const eraseLine = "\r\x1b[K"

// ProgressLine keeps one line of a terminal up to date. A failed write is no
// reason to end a run, so it reports none.
type ProgressLine struct {
	W     io.Writer
	line  [128]byte
	shown bool
}

// Show redraws the line.
func (l *ProgressLine) Show(text string) { l.draw([]byte(eraseLine + text)) }

// showPass allocates nothing, as allocations are being counted.
func (l *ProgressLine) showPass(p harness.Progress) {
	b := harness.AppendSize(append(l.line[:0], eraseLine...), p.Size)
	if p.Warmup {
		b = append(b, ", warming up"...)
	}
	b = strconv.AppendInt(append(b, ": "...), p.Iterations, 10)
	b = append(b, " iterations"...)
	if p.Limit.Time == 0 {
		b = strconv.AppendInt(append(b, " ("...), 100*p.Iterations/p.Limit.Count, 10)
		b = append(b, "%)"...)
	}
	l.draw(b)
}

func (l *ProgressLine) draw(line []byte) {
	_, _ = l.W.Write(line)
	l.shown = true
}

// Clear makes room for other output.
func (l *ProgressLine) Clear() {
	if l.shown {
		_, _ = io.WriteString(l.W, eraseLine)
		l.shown = false
	}
}
