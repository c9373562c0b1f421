// Package poolbench is the back end that sends with ucp and receives with
// rxpool, through their public API and with their default settings.
package poolbench

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// poolMaxSize is rxpool's default, kept unless a run needs more.
const poolMaxSize = 64 << 20

var (
	poolModes = map[bench.Mode]rxpool.Mode{
		bench.Reserve: rxpool.Reserve,
		bench.Grow:    rxpool.Grow,
		bench.Probe:   rxpool.Probe,
	}
	ucxTransports = map[bench.Transport][]string{
		bench.SHM:  {"sm"},
		bench.TCP:  {"tcp"},
		bench.RDMA: {"ib"},
	}
)

// UCXConfig selects the transport of s, on any device.
func UCXConfig(s bench.Setup) ucp.Config { return ucp.Config{Transports: ucxTransports[s.Transport]} }

// PoolConfig has the mode of s, and room for its largest message.
func PoolConfig(s bench.Setup) rxpool.Config {
	return rxpool.Config{Mode: poolModes[s.Mode], MaxSize: max(s.Largest, poolMaxSize)}
}

// end is one side of the connection.
type end struct {
	ucx    *ucp.Context
	worker *ucp.Worker
	pool   *rxpool.Pool
	peer   *ucp.Endpoint
	buffer *ucp.Buffer // what every payload is sent from
	opened []io.Closer

	mayLose bool
	passes  uint64
}

// Open is a bench.Opener.
func Open(s bench.Setup, local bool) (bench.Backend, error) {
	e := &end{mayLose: s.Mode == bench.Grow}
	if err := e.open(s, local); err != nil {
		return nil, errors.Join(fmt.Errorf("start UCX with transport %s: %w", s.Transport, err), e.Close())
	}
	return e, nil
}

func (e *end) open(s bench.Setup, local bool) (err error) {
	config := UCXConfig(s)
	if local && s.Transport != bench.RDMA {
		config.Devices = []string{"lo"}
	}
	if e.ucx, err = ucp.NewContext(config); err != nil {
		return err
	}
	e.opened = append(e.opened, e.ucx)
	if e.worker, err = e.ucx.NewWorker(ucp.WorkerConfig{}); err != nil {
		return err
	}
	e.opened = append(e.opened, e.worker)
	e.pool, err = rxpool.New(e.worker, PoolConfig(s))
	if err != nil {
		return err
	}
	e.opened = append(e.opened, e.pool)
	return nil
}

func (e *end) Address() []byte { return e.worker.Address() }

func (e *end) Connect(address []byte) (err error) {
	if e.peer, err = e.worker.Connect(address, ucp.EndpointConfig{}); err != nil {
		return err
	}
	e.opened = append(e.opened, e.peer)
	return nil
}

func (e *end) Transports() []string  { return e.peer.Transports() }
func (e *end) Done() <-chan struct{} { return e.peer.Done() }
func (e *end) Err() error            { return e.peer.Err() }

func (e *end) Close() error {
	var errs []error
	for _, c := range slices.Backward(e.opened) {
		errs = append(errs, c.Close())
	}
	// Last, since a failed pass may have left sends that read it.
	if e.buffer != nil {
		errs = append(errs, e.buffer.Close())
	}
	return errors.Join(errs...)
}

// reserve returns size bytes of the send buffer.
func (e *end) reserve(size int) ([]byte, error) {
	if e.buffer == nil || len(e.buffer.Bytes()) < size {
		larger, err := e.ucx.NewBuffer(max(size, 1))
		if err != nil {
			return nil, err
		}
		// Unwritten pages all map to the kernel's one page of zeros, which
		// would stay in the cache and flatter large sizes.
		bench.NewPattern(0, 0).Fill(larger.Bytes())
		old := e.buffer
		e.buffer = larger
		if old != nil {
			if err := old.Close(); err != nil {
				return nil, err
			}
		}
	}
	return e.buffer.Bytes()[:size], nil
}
