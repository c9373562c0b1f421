package ranks

import (
	"context"
	"net"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/job"
)

const chunkSize = 32 << 10

// Pair gives each of two ranks an end of a stream. UCX carries it, so nobody has
// to choose a host name or a port. After closing conn, call hangUp with the run's error.
func Pair(ctx context.Context, j *job.Job, s harness.Setup) (conn net.Conn, hangUp func(error) error, err error) {
	s.Contender, s.Largest = harness.Probe, chunkSize // loses nothing, and reserves nothing
	m, err := open(ctx, j, s)
	if err != nil {
		return nil, nil, err
	}
	// The stream outlives a signal, so that the run can end in good order.
	life := context.WithoutCancel(ctx)
	near, far := net.Pipe()
	go m.relayOut(life, far)
	go m.relayIn(life, far)
	return near, func(err error) error { return m.close(ctx, err) }, nil
}

// relayOut sends what conn yields, and an empty message for its end.
func (m *mesh) relayOut(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	chunk := make([]byte, chunkSize)
	for {
		n, err := conn.Read(chunk)
		if m.peers[1-m.job.Rank()].Send(ctx, 0, chunk[:n]) != nil || err != nil {
			return
		}
	}
}

func (m *mesh) relayIn(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	for open := true; open; {
		chunk, err := m.data.Recv(ctx)
		if open = err == nil && len(chunk.Bytes()) > 0; open {
			_, err = conn.Write(chunk.Bytes())
			open = err == nil
		}
		chunk.Release()
	}
}
