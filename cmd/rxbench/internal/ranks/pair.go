package ranks

import (
	"context"
	"net"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/job"
)

const chunkSize = 32 << 10

// Pair gives each of two ranks an end of a stream, which run must close. UCX
// carries it, so nobody has to choose a host name or a port.
func Pair(ctx context.Context, j *job.Job, s bench.Setup, run func(net.Conn) error) error {
	s.Mode, s.Largest = bench.Probe, chunkSize // loses nothing, and reserves nothing
	m, err := Open(ctx, j, s)
	if err != nil {
		return err
	}
	// The stream outlives a signal, so that the run can end in good order.
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	near, far := net.Pipe()
	go m.relayOut(life, far)
	go m.relayIn(life, far)
	return m.Close(ctx, run(near))
}

// relayOut sends what conn yields, and an empty message for its end.
func (m *Mesh) relayOut(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	chunk := make([]byte, chunkSize)
	for {
		n, err := conn.Read(chunk)
		if m.peers[1-m.job.Rank()].Send(ctx, 0, chunk[:n]) != nil || err != nil {
			return
		}
	}
}

func (m *Mesh) relayIn(ctx context.Context, conn net.Conn) {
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
