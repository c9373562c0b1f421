package rxpool

import (
	"fmt"

	"github.com/ucxrx/ucxrx/ucp"
)

// Message is a received message, still in the pool's buffer. It is a small
// value; its copies are the same message. The zero Message is empty.
type Message struct {
	d   *descriptor
	gen uint64
	tag ucp.Tag
}

// Tag is the tag that the sender gave.
func (m Message) Tag() ucp.Tag { return m.tag }

// Bytes is the message's content, which the holder may also change. It is valid
// until Release, even if the pool is closed. Bytes panics after Release.
func (m Message) Bytes() []byte {
	if m.d == nil {
		return nil
	}
	if m.d.gen != m.gen {
		panic("rxpool: Message.Bytes after Release: copy what you need before releasing")
	}
	return m.d.mem[:m.d.size:m.d.size]
}

// Release gives the buffer back to the pool. A second Release does nothing.
func (m Message) Release() {
	d := m.d
	if d == nil {
		return
	}
	p := d.pool
	p.mu.Lock()
	if d.gen == m.gen {
		d.gen++
		p.stats.Held--
		p.recycle(d)
	}
	p.mu.Unlock()
}

// LostError reports one message that was matched and could not be delivered.
// The pool goes on.
type LostError struct {
	Tag  ucp.Tag
	Size int   // as sent
	Err  error // ucp.ErrTruncated, ucp.ErrPeerGone, or an error that wraps one
}

func (e *LostError) Error() string {
	return fmt.Sprintf("rxpool: lost a message of %d bytes with tag %#x: %v", e.Size, uint64(e.Tag), e.Err)
}

func (e *LostError) Unwrap() error { return e.Err }
