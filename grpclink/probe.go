package grpclink

import (
	"context"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/link"
)

const (
	// farAway is a round trip at which the socket saves a call next to nothing, and holds
	// streams back: link's windows are fixed, where grpc-go's grow with the distance.
	farAway = 2 * time.Millisecond
	// One quick round trip proves a server near. A busy host may need a few, so they go on for this long.
	probeTime = 100 * time.Millisecond
)

// probe gives nil if calls are to take this connection.
func probe(ctx context.Context, p *link.Peer) error {
	for began := time.Now(); ; {
		sent := time.Now()
		if err := callNoMethod(ctx, p); err != nil {
			return err
		}
		switch took := time.Since(sent); {
		case took < farAway || Path(p.Route()) != Socket:
			return nil
		case time.Since(began) > probeTime:
			return fmt.Errorf("grpclink: a round trip takes %v, and from %v on HTTP/2 is as good or better", took, farAway)
		}
	}
}

// callNoMethod reaches no handler. Only a grpclink server of this version answers it with an ending.
func callNoMethod(ctx context.Context, p *link.Peer) error {
	reply, err := p.Call(ctx, 0, new(opening).appendTo(nil))
	if err != nil {
		return err
	}
	defer reply.Release()
	_, err = new(ending).parse(reply.Bytes())
	return err
}
