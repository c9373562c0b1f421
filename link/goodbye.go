package link

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ucxrx/ucxrx/ucp"
)

// UCX reports a clean close as a reset, so the goodbye goes over the socket.
// Each side stops sending and says how much it has sent. Each says "done" when
// it has all that the other sent, and closes when it has heard "done" too.

type parting struct {
	theirs *note // their goodbye
	done   bool  // they have everything

	warned bool // we have sent the shutdown note; noteMu guards this
}

// Close delivers what was sent, in both directions, and ends the connection.
// The other side then sees io.EOF. Close fails if that takes longer than Linger
// or the peer dies meanwhile. Later calls wait for the first and return nil.
func (p *Peer) Close() error {
	mu := p.lock()
	first := p.leave(errPeerClosed)
	mu.Unlock()
	<-p.Done()
	if !first {
		return nil
	}
	return p.closeResult()
}

func (p *Peer) closeResult() error {
	if p.State() == Failed {
		return fmt.Errorf("link: close: what was sent to %q may not have arrived: %w", p.Name(), p.Err())
	}
	return nil
}

// leave starts the goodbye, and reports whether this call did.
func (p *Peer) leave(cause error) bool {
	n := p.node
	if p.phase < connected {
		p.end(closed, cause)
	}
	if p.phase != connected {
		return false
	}
	p.phase, p.cause = leaving, cause
	p.interrupt()
	n.spawn(func() {
		ctx, cancel := context.WithTimeout(p.life, n.cfg.Linger)
		defer cancel()
		defer p.lock().Unlock()
		err := p.sayGoodbye(ctx)
		switch {
		case err == nil:
			p.end(closed, cause)
		case errors.Is(err, context.DeadlineExceeded):
			p.end(failed, fmt.Errorf("link: the peer did not confirm the close within the Linger of %v: %w", n.cfg.Linger, err))
		default:
			p.end(failed, err)
		}
	})
	return true
}

func (p *Peer) sayGoodbye(ctx context.Context) error {
	in, out := &p.in, &p.out
	until := func(ok func() bool) (err error) {
		for !ok() && err == nil {
			err = p.await(ctx, &p.changed)
		}
		return err
	}
	say := func(n note) error { // never blocks: the socket has carried almost nothing
		mu := p.guard.Load()
		mu.Unlock()
		defer mu.Lock()
		p.noteMu.Lock()
		defer p.noteMu.Unlock()
		return socketError(writeNote(p.conn, n))
	}
	idle := func() bool { return !out.busy && p.replies.open == 0 && p.transfers.idle() }

	if err := until(idle); err != nil {
		return err
	}
	if len(out.pack) > 0 { // the window has room for this last one
		p.sendPack()
	}
	goodbye := p.closingNote(noteGoodbye)
	goodbye.Frames, goodbye.Replies = out.frames, p.replies.sent
	if err := say(goodbye); err != nil {
		return err
	}
	if err := until(func() bool {
		theirs := p.parting.theirs
		return theirs != nil && in.frames >= theirs.Frames && in.replies >= theirs.Replies
	}); err != nil {
		return err
	}
	if err := say(note{Type: noteDone}); err != nil {
		return err
	}
	return until(func() bool { return p.parting.done })
}

// afterFailure waits for the goodbye if that is what err comes from, so that Err
// agrees with the result.
func (p *Peer) afterFailure(ctx context.Context, err error) error {
	if p.phase != leaving || !errors.Is(err, p.cause) {
		return err
	}
	for err = nil; err == nil; {
		err = p.await(ctx, &p.changed)
	}
	return err
}

// readNotes reads the socket after the handshake, which is how a death is seen.
func (p *Peer) readNotes() {
	heard, err := readNote(p.conn, noteGoodbye, noteShutdown)
	if err == nil && heard.Type == noteShutdown {
		mu := p.lock()
		p.hearRefusal(heard)
		mu.Unlock()
		heard, err = readNote(p.conn, noteGoodbye)
	}
	if err == nil {
		mu := p.lock()
		p.hearRefusal(heard)
		p.parting.theirs = &heard
		p.leave(io.EOF)
		p.changed.WakeAll()
		mu.Unlock()
		_, err = readNote(p.conn, noteDone)
	}
	defer p.lock().Unlock()
	if err != nil {
		p.end(failed, socketError(err))
	}
	p.parting.done = err == nil
	p.changed.WakeAll()
}

// socketError does not wrap io.EOF, which means a clean close to users.
func socketError(err error) error {
	if err == nil || errors.Is(err, ErrProtocol) {
		return err
	}
	if errors.Is(err, ErrRefused) {
		return fmt.Errorf("link: %w: it dropped this connection (%s)", ucp.ErrPeerGone, err.Error())
	}
	return fmt.Errorf("link: %w: its socket ended without a goodbye (%s)", ucp.ErrPeerGone, err.Error())
}
