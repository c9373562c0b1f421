// Package report prints results for people and for programs.
package report

import (
	"strconv"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

// Status says how a run ended.
type Status string

// The ways to end.
const (
	Complete    Status = "complete"
	Interrupted Status = "interrupted"
	Failed      Status = "failed"
)

// Writer is one output format. End is always called, even if Start was not.
type Writer interface {
	Start(bench.Run) error
	Result(bench.Result) error
	End(Status, error) error
}

// AppendSize uses the largest unit that is exact, since rounding would give
// 4096 and 4097 the same label.
func AppendSize(b []byte, size int) []byte {
	units := [...]string{" B", " KiB", " MiB", " GiB"}
	unit := 0
	for size > 0 && size%1024 == 0 && unit < len(units)-1 {
		size /= 1024
		unit++
	}
	return append(strconv.AppendInt(b, int64(size), 10), units[unit]...)
}
