package link

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// RemoteError is the other side's answer to a call that it could not serve.
type RemoteError struct {
	// Code is the user's. It is 0 for an error that had none.
	Code uint32
	// Text is valid UTF-8, cut to 1 KiB. It is the peer's, so quote it when you show it.
	Text string
}

// Error quotes the text, so that it stays on one line of a log.
func (e *RemoteError) Error() string { return fmt.Sprintf("link: remote error %d: %q", e.Code, e.Text) }

// Fail answers a call with an error, as Reply does with data. The caller gets a
// *RemoteError with err's text, and with the Code of one that err wraps. If the
// caller's ucxrx is too old for that, Fail gives errors.ErrUnsupported, and the
// call is still to be answered.
func (m Message) Fail(ctx context.Context, err error) error {
	if err == nil {
		return errors.New("link: Fail with a nil error: pass the cause, or use Reply")
	}
	return m.answer(ctx, formFailure, failureContent(err))
}

// A failure is a code (4 bytes, little-endian) and a text.
const (
	codeSize   = 4
	maxFailure = codeSize + maxReason
)

func failureContent(err error) engine.Content { return engine.Content{Whole: packFailure(err)} }

func packFailure(err error) []byte {
	failure := RemoteError{Text: err.Error()}
	var remote *RemoteError
	if errors.As(err, &remote) {
		failure.Code = remote.Code
	}
	if err == error(remote) { //nolint:errorlint // it is passed on as it is, not quoted again
		failure.Text = remote.Text
	}
	return append(binary.LittleEndian.AppendUint32(nil, failure.Code), cutText(failure.Text, maxReason)...)
}

// parseFailure's argument has a valid form.
func parseFailure(data []byte) *RemoteError {
	return &RemoteError{Code: binary.LittleEndian.Uint32(data), Text: cutText(string(data[codeSize:]), maxReason)}
}

// cutText gives valid UTF-8, no longer than text or most.
func cutText(text string, most int) string {
	return strings.ToValidUTF8(text[:min(len(text), most)], "?")
}

// failureIn is the error of a call that was answered with f.
func failureIn(ctx context.Context, f *frame) error {
	switch {
	case f.mem == nil:
		return f.refusal
	case f.form == formTooLarge:
		return fmt.Errorf("link: the reply %w: %w", ErrTooLarge, parseFailure(f.data))
	}
	// A handler whose deadline has passed may be quicker than the caller's own timer.
	return cmp.Or(expired(ctx), error(parseFailure(f.data)))
}
