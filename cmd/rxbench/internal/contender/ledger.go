package contender

import (
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// ledger counts an end's messages in a pass. If the pass is validated, it also writes and checks their bytes.
type ledger struct {
	tally          harness.Tally
	sent, received int64
	validate       bool
	passes         uint64
	// The patterns differ by pass and by direction.
	outStream, inStream uint64
}

func (l *ledger) begin(p harness.Pass) {
	n := l.passes + 1
	*l = ledger{validate: p.Validate, passes: n, outStream: 2 * n, inStream: 2*n + 1}
	if !p.Role.SendsFirst() {
		l.outStream, l.inStream = l.inStream, l.outStream
	}
}

// write counts message seq as sent, and returns its data.
func (l *ledger) write(data []byte, seq int64) []byte {
	l.sent++
	if l.validate {
		NewPattern(l.outStream, seq).Fill(data)
	}
	return data
}

// read counts message seq as received, and checks it.
func (l *ledger) read(data []byte, seq int64, size int) error {
	l.received++
	l.tally.Bytes += int64(size)
	if len(data) != size {
		return fmt.Errorf("message %d has %d bytes, not %d", seq, len(data), size)
	}
	if l.validate {
		if err := NewPattern(l.inStream, seq).Check(data); err != nil {
			return fmt.Errorf("validation failed in message %d: %w", seq, err)
		}
	}
	return nil
}

// writeNext and readNext are for messages that arrive in order.
func (l *ledger) writeNext(data []byte) []byte { return l.write(data, l.sent) }

func (l *ledger) readNext(data []byte, size int) error { return l.read(data, l.received, size) }
