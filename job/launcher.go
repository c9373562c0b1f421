package job

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// launcher is a connection to the program that started the ranks. abort, end
// and ended are safe from any goroutine; the rest need the Job's turn.
type launcher interface {
	// put reports whether the key is taken, which it may be despite an error.
	put(ctx context.Context, key string, value []byte) (stored bool, err error)
	get(ctx context.Context, rank int, key string) ([]byte, error)
	// fence enters a fence, unless one is open, and waits for its end.
	fence(ctx context.Context) error
	// fencing reports whether a fence is open.
	fencing() bool
	abort(status int) error
	finalize(ctx context.Context) error
	// end makes waiting and later calls fail, and returns the first cause.
	end(cause error) error
	// ended is that cause, or nil.
	ended() error
}

const buildWithPMIx = "build the program with -tags ucxrx_pmix, which needs libpmix"

// others are signs of a launcher that has not set PMI_FD, the most telling first.
var others = []struct {
	variable string
	isSize   bool
	fix      string
}{
	{"OMPI_COMM_WORLD_SIZE", true, "Open MPI's mpirun speaks only PMIx: " + buildWithPMIx + ", or use MPICH's mpiexec.hydra"},
	{"PMI_PORT", false, "run mpiexec without -pmi-port"},
	{"PMI_SIZE", true, "use mpiexec.hydra, srun --mpi=pmi2 or flux run -o pmi=simple"},
	{"FLUX_JOB_SIZE", true, "use flux run -o pmi=simple"},
	{"SLURM_STEP_NUM_TASKS", true, "use srun --mpi=pmi2; for --mpi=pmix, " + buildWithPMIx},
	{"PMIX_RANK", false, "it speaks only PMIx: " + buildWithPMIx + ", or use mpiexec.hydra, srun --mpi=pmi2 or flux run -o pmi=simple"},
}

// checkAlone keeps the ranks of a launcher that we cannot speak to from each
// running as a job of one.
func checkAlone() error {
	for _, o := range others {
		switch value := strings.TrimSpace(os.Getenv(o.variable)); {
		case value == "1" && o.isSize:
			return nil
		case value != "":
			return fmt.Errorf("job: %w (%s is set, and there is no PMI_FD): %s", ErrUnsupportedLauncher, o.variable, o.fix)
		}
	}
	return nil
}

var joined atomic.Bool

// launcherSocket stays open until the process exits, and a Job uses a copy. Hydra
// would kill a rank that hung up on an error, before the rank could print it.
var launcherSocket *os.File

// openLauncher returns nil if there is no launcher.
func openLauncher(ctx context.Context) (l launcher, rank, size int, err error) {
	offersPMIx := os.Getenv("PMIX_NAMESPACE") != "" && os.Getenv("PMIX_RANK") != ""
	switch {
	case offersPMIx && joined.Load(): // PMI_FD may have been ours, and is close-on-exec now
		return nil, 0, 0, errJoined
	case offersPMIx && !inheritedPMISocket():
		return openPMIx(ctx)
	case os.Getenv("PMI_FD") != "":
		return openPMI(ctx)
	}
	return nil, 0, 1, checkAlone()
}

// inheritedPMISocket tells which of two nested launchers is the inner one. The
// outer one's variables reach a rank, but mpirun does not pass on its socket.
// A socket that this process has opened under that number is close-on-exec.
func inheritedPMISocket() bool {
	fd, err := strconv.Atoi(strings.TrimSpace(os.Getenv("PMI_FD")))
	if err != nil {
		return false
	}
	if _, err := unix.Getpeername(fd); err != nil {
		return false
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

func openPMI(ctx context.Context) (l launcher, rank, size int, err error) {
	socket, rank, size, err := takePMISocket()
	if err != nil {
		return nil, 0, 0, err
	}
	c := &pmiClient{pmi: newPMI(socket), rank: rank}
	if err := c.greet(ctx); err != nil {
		return nil, 0, 0, c.end(err)
	}
	return c, rank, size, nil
}

// takePMISocket takes over the socket that the launcher left.
func takePMISocket() (socket net.Conn, rank, size int, err error) {
	var numbers [3]int
	for i, name := range []string{"PMI_FD", "PMI_RANK", "PMI_SIZE"} {
		if numbers[i], err = strconv.Atoi(strings.TrimSpace(os.Getenv(name))); err != nil || numbers[i] < 0 {
			return nil, 0, 0, fmt.Errorf("job: %s is %q, where a launcher puts a number: unset PMI_FD to run alone", name, os.Getenv(name))
		}
	}
	fd, rank, size := numbers[0], numbers[1], numbers[2]
	if rank >= size {
		return nil, 0, 0, fmt.Errorf("job: PMI_RANK %d is not below PMI_SIZE %d", rank, size)
	}
	if joined.Load() {
		return nil, 0, 0, errJoined
	}
	if _, err := unix.Getpeername(fd); err != nil { // before os.NewFile, which would close someone else's file
		return nil, 0, 0, fmt.Errorf("job: PMI_FD %d is no connected socket (%w): "+
			"a rank's children do not inherit it, and must unset PMI_FD to run alone", fd, err)
	}
	if joined.Swap(true) {
		return nil, 0, 0, errJoined
	}
	unix.CloseOnExec(fd)
	launcherSocket = os.NewFile(uintptr(fd), "PMI_FD")
	if socket, err = net.FileConn(launcherSocket); err != nil {
		return nil, 0, 0, fmt.Errorf("job: PMI_FD %d: %w", fd, err)
	}
	return socket, rank, size, nil
}

var errJoined = errors.New("job: a process can Join its launcher once: share the Job")
