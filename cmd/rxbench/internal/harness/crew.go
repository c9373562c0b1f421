package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// SecondFlag marks a process that Spawn has started.
const SecondFlag = "second-process"

const (
	failLinger = time.Second
	exitGrace  = 3 * time.Second
)

// Crew is the other processes, as one of them sees them. Whatever they do, each
// of its waits is bounded. After an error it is only good for Close.
type Crew struct {
	open     Opener
	conns    []*conn
	children []*exec.Cmd
	allowed  []int           // this process's CPUs before Spawn
	ctx      context.Context // ends when the run cannot go on
	abort    context.CancelCauseFunc
}

// Join makes a crew of the processes at the other end of conns, which it takes over.
func Join(open Opener, conns ...net.Conn) *Crew {
	c := &Crew{open: open}
	c.ctx, c.abort = context.WithCancelCause(context.Background())
	for _, conn := range conns {
		c.add(conn)
	}
	return c
}

func (c *Crew) add(conn net.Conn) { c.conns = append(c.conns, newConn(c.ctx, c.abort, conn)) }

// Spawn runs this program again for each list of CPUs in peers, and keeps this
// process on own until Close.
func Spawn(open Opener, own []int, peers ...[]int) (*Crew, error) {
	allowed, err := AllowedCPUs()
	if err != nil {
		return nil, err
	}
	c := Join(open)
	c.allowed = allowed
	// Start first, or a child would inherit our CPUs and refuse its own.
	for _, cpus := range peers {
		if err := c.start(cpus); err != nil {
			return nil, cmp.Or(fmt.Errorf("start the second process: %w", err), c.Close())
		}
	}
	if err := Pin(own); err != nil {
		return nil, cmp.Or(err, c.Close())
	}
	return c, nil
}

// start joins a child by a socket pair on its standard input, so that no port is opened.
func (c *Crew) start(cpus []int) error {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	near, far := os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control")
	defer near.Close() // FileConn has its own copy
	defer far.Close()
	ours, connErr := net.FileConn(near)
	self, selfErr := os.Executable()
	if err := errors.Join(connErr, selfErr); err != nil {
		return err
	}
	c.add(ours)
	cmd := exec.Command(self, "--"+SecondFlag)
	if len(cpus) > 0 {
		cmd.Args = append(cmd.Args, "--cpus", FormatCPUs(cpus))
	}
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)))
	cmd.Stdin, cmd.Stderr = far, os.Stderr
	// In its own group the child misses the terminal's Ctrl-C, and so can help
	// to end the pass in good order. It still dies if we are killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.children = append(c.children, cmd)
	return nil
}

// fail tells the others why the run ends, and gives them a moment to hang up:
// closing first could reset a connection under the reason.
func (c *Crew) fail(reason error) {
	c.abort(reason)
	linger, cancel := context.WithTimeout(context.Background(), failLinger)
	defer cancel()
	for _, conn := range c.conns {
		_ = conn.send(message{Failure: reason.Error()}) // it may be the one that has gone
	}
	for _, conn := range c.conns {
		select {
		case <-conn.ended:
		case <-linger.Done():
		}
	}
}

// Close hangs up, and reaps the children. It kills those that linger, and soon
// after a failure. After a good run they may only be short of CPU time.
func (c *Crew) Close() error {
	grace := Timeout
	if c.ctx.Err() != nil {
		grace = exitGrace
	}
	c.abort(net.ErrClosed)
	for _, conn := range c.conns {
		_ = conn.Close() // every write has been answered or given up
	}
	for _, child := range c.children {
		defer time.AfterFunc(grace, func() { _ = child.Process.Kill() }).Stop()
	}
	failure := Pin(c.allowed)
	for _, child := range c.children {
		if err := child.Wait(); err != nil && failure == nil {
			failure = fmt.Errorf("second process: %w", err)
		}
	}
	return failure
}
