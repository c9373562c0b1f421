// Package spawn starts a second copy of this program, joined to the first by a
// socket pair so that no port is opened.
package spawn

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	childFD   = 3 // the first of exec.Cmd.ExtraFiles
	exitGrace = 3 * time.Second
)

// Child is a running second process.
type Child struct {
	// Conn leads to the child. The caller closes it.
	Conn net.Conn
	cmd  *exec.Cmd
}

// Start runs this program again with args.
func Start(args ...string) (*Child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "control")
	defer func() { _ = theirs.Close() }()
	conn, err := adopt(fds[0])
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{theirs}
	// In its own group the child misses the terminal's Ctrl-C, and so can help
	// to end the pass in good order. It still dies if we are killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &Child{Conn: conn, cmd: cmd}, nil
}

// Wait reaps the child once Conn is closed, killing it if it lingers.
func (c *Child) Wait() error {
	kill := time.AfterFunc(exitGrace, func() { _ = c.cmd.Process.Kill() })
	defer kill.Stop()
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("second process: %w", err)
	}
	return nil
}

// Parent returns the child's end of the connection.
func Parent() (net.Conn, error) { return adopt(childFD) }

func adopt(fd int) (net.Conn, error) {
	f := os.NewFile(uintptr(fd), "control")
	defer func() { _ = f.Close() }() // FileConn has its own copy
	return net.FileConn(f)
}
