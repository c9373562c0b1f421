package poolbench

import "github.com/ucxrx/ucxrx/ucp"

// A tag is a kind in the top byte and a number below it. All kinds but kindData
// are empty, so no pool can truncate them.
const (
	kindData   ucp.Tag = (iota + 1) << 56 // the number is the message's place in the pass
	kindSync                              // one leg of the opening barrier
	kindResend                            // the numbered message was lost
	kindCredit                            // the receiver has taken another chunk of a stream
	kindEnd                               // the pass had that many iterations
	kindDone                              // the answer to kindEnd

	numberMask ucp.Tag = 1<<56 - 1
)

func kindOf(t ucp.Tag) ucp.Tag              { return t &^ numberMask }
func numberOf(t ucp.Tag) int64              { return int64(t & numberMask) }
func tagOf(kind ucp.Tag, num int64) ucp.Tag { return kind | ucp.Tag(num) }
