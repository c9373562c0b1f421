package grpclink

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// outcome is what a client has heard from the server.
type outcome struct {
	ending
	ended bool // else it may have a header, and no more
}

// hear adds a header frame or the reply to o, and gives the message of a unary call.
func (c *clientCall) hear(o *outcome, fr frame) (message []byte, err error) {
	hadHeader := o.hasHeader
	switch {
	case fr.kind == frameHeader && !hadHeader:
		err = o.takeHeader(fr.body)
	case fr.kind == frameEnd:
		message, err = o.takeEnding(fr.body)
	default:
		err = errMalformed
	}
	if err != nil {
		return nil, err
	}
	if !hadHeader {
		c.events.receivedHeader(&o.ending, c.subtype)
	}
	return message, nil
}

func (o *outcome) takeEnding(b []byte) (message []byte, err error) {
	var last ending
	if message, err = last.parse(b); err != nil {
		return nil, err
	}
	if o.hasHeader {
		last.header, last.hasHeader = o.header, true
	}
	o.ending, o.ended = last, true
	return message, nil
}

// trailer is nil until the server has ended the call.
func (c *clientCall) trailer(o *outcome) metadata.MD {
	if !o.ended {
		return nil
	}
	return o.trailerFor(c.subtype)
}

// fillOptions serves those that ask about a call which has been sent.
func (c *clientCall) fillOptions(o *outcome) {
	if !c.opened {
		return
	}
	for _, option := range c.options {
		switch option := option.(type) {
		case grpc.HeaderCallOption:
			*option.HeaderAddr = o.headerFor(c.subtype)
		case grpc.TrailerCallOption:
			*option.TrailerAddr = c.trailer(o).Copy()
		case grpc.PeerCallOption:
			*option.PeerAddr = c.via.peer
		}
	}
}

// close is the last step of a call that has stayed on the fast path.
func (c *clientCall) close(result error) {
	for _, option := range c.options {
		if option, ok := option.(grpc.OnFinishCallOption); ok {
			option.OnFinish(result)
		}
	}
	c.release()
}

func (c *clientCall) tellPath(path Path) {
	for _, option := range c.options {
		if option, ok := option.(onPath); ok {
			option.tell(path)
		}
	}
}
