//go:build linux && cgo && !ucxrx_noucx

package testpeer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// child is the far side of Peer. Its methods have the shape that net/rpc wants.
type child struct {
	context  atomic.Pointer[ucp.Context]
	worker   atomic.Pointer[ucp.Worker]
	endpoint atomic.Pointer[ucp.Endpoint]
	listener atomic.Pointer[ucp.Listener]
	pool     atomic.Pointer[rxpool.Pool]
	exposed  atomic.Pointer[ucp.Buffer]
	sent     atomic.Int64
	tallied  atomic.Int64
	halted   atomic.Bool
	Squeezer
}

func servePeer() error { return Serve(new(child)) }

func (c *child) Open(setup Setup, address *ucp.Address) error {
	context, err := ucp.NewContext(setup.UCX)
	if err != nil {
		return err
	}
	worker, err := context.NewWorker(setup.Worker)
	if err != nil {
		return err
	}
	c.context.Store(context)
	c.worker.Store(worker)
	*address = worker.Address()
	return nil
}

func (c *child) Connect(to Target, _ *bool) error {
	endpoint, err := c.worker.Load().Connect(to.Address, to.Endpoint)
	if old := c.endpoint.Swap(endpoint); old != nil {
		_ = old.Close() // its peer is usually gone
	}
	return err
}

func (c *child) Disconnect(_ bool, _ *bool) error { return c.endpoint.Swap(nil).Close() }

func (c *child) Dial(to Target, _ *bool) error {
	endpoint, err := c.worker.Load().Dial(context.Background(), to.HostPort, to.Endpoint)
	c.endpoint.Store(endpoint)
	return err
}

func (c *child) ReplaceWorker(_ bool, address *ucp.Address) error {
	worker, err := c.context.Load().NewWorker(ucp.WorkerConfig{})
	if err != nil {
		return err
	}
	*address = worker.Address()
	return errors.Join(c.worker.Swap(worker).Close(), c.StartPool(rxpool.Config{}, nil))
}

func (c *child) Listen(hostPort string, port *string) error {
	listener, err := c.worker.Load().Listen(hostPort)
	if err != nil {
		return err
	}
	c.listener.Store(listener)
	_, *port, err = net.SplitHostPort(listener.Addr().String())
	return err
}

func (c *child) Accept(cfg ucp.EndpointConfig, _ *bool) error {
	endpoint, err := c.listener.Load().Accept(context.Background(), cfg)
	c.endpoint.Store(endpoint)
	return err
}

func (c *child) Transports(_ bool, names *[]string) error {
	*names = c.endpoint.Load().Transports()
	return nil
}

func (c *child) Send(job Job, _ *bool) error {
	time.Sleep(job.Delay)
	if job.Pipelined {
		return c.pipeline(job.Msgs)
	}
	var p []byte
	for shift := ucp.Tag(0); shift == 0 || job.Forever && !c.halted.Load(); shift += ucp.Tag(len(job.Msgs)) {
		for _, m := range job.Msgs {
			if m.Size > cap(p) {
				p = make([]byte, m.Size)
			}
			m.Tag += shift
			if err := c.send(job, m, Fill(m.Tag, p[:m.Size])); err != nil {
				return err
			}
			c.sent.Add(1)
		}
	}
	return nil
}

func (c *child) send(job Job, m Msg, p []byte) error {
	if job.Active {
		return c.endpoint.Load().SendActive(context.Background(), Label(m, job.Reply), p)
	}
	return c.endpoint.Load().Send(context.Background(), m.Tag, p)
}

func (c *child) pipeline(msgs []Msg) (err error) {
	total := 0
	for _, m := range msgs {
		total += m.Size
	}
	b, err := c.context.Load().NewBuffer(total)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	requests, off := make([]ucp.Request, len(msgs)), 0
	for i, m := range msgs {
		Fill(m.Tag, b.Bytes()[off:off+m.Size])
		if requests[i], err = c.endpoint.Load().StartSend(m.Tag, b, off, m.Size); err != nil {
			return err
		}
		off += m.Size
	}
	for _, r := range requests {
		if err := r.Wait(context.Background()); err != nil {
			return err
		}
		c.sent.Add(1)
	}
	return nil
}

func (c *child) Halt(bool, *bool) error {
	c.halted.Store(true)
	return nil
}

func (c *child) EndpointError(bool, *bool) error {
	<-c.endpoint.Load().Done()
	return c.endpoint.Load().Err()
}

func (c *child) Sent(_ bool, n *int) error {
	*n = int(c.sent.Load())
	return nil
}

func (c *child) StartPool(cfg rxpool.Config, _ *bool) error {
	pool, err := rxpool.New(c.worker.Load(), cfg)
	c.pool.Store(pool)
	return err
}

func (c *child) Receive(n int, got *[]Msg) error {
	for range n {
		m, err := c.pool.Load().Recv(context.Background())
		if err != nil {
			return err
		}
		if !Intact(m.Tag(), m.Bytes()) {
			return fmt.Errorf("message %d has wrong bytes", m.Tag())
		}
		*got = append(*got, Msg{Tag: m.Tag(), Size: len(m.Bytes())})
		m.Release()
	}
	return nil
}

func (c *child) Tally(bool, *bool) error {
	return c.pool.Load().Serve(context.Background(), 1, func(m rxpool.Message, err error) error {
		if err == nil && Intact(m.Tag(), m.Bytes()) {
			c.tallied.Add(1)
		}
		return err
	})
}

func (c *child) Tallied(_ bool, n *int) error {
	*n = int(c.tallied.Load())
	return nil
}

func (c *child) Echo(answer bool, _ *bool) error {
	ctx := context.Background()
	return c.pool.Load().Serve(ctx, 1, func(m rxpool.Message, err error) error {
		if err != nil || !answer {
			return err
		}
		return c.endpoint.Load().Send(ctx, m.Tag(), m.Bytes())
	})
}

// Freeze returns after SIGCONT.
func (c *child) Freeze(bool, *bool) error {
	lock := (*engine.Worker)(c.worker.Load()).Mutex()
	lock.Lock()
	defer lock.Unlock()
	// A signal to this very thread stops it before it can unlock.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGSTOP)
}

func (c *child) Close(bool, *bool) error { return c.context.Load().Close() }

// StartSleeper starts a grandchild of the test, which ends by itself if the test does not end it.
func (c *child) StartSleeper(_ bool, pid *int) error {
	cmd := exec.Command("sleep", "300")
	if err := cmd.Start(); err != nil {
		return err
	}
	*pid = cmd.Process.Pid
	return nil
}
