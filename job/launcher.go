package job

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// others are signs of a launcher that has not set PMI_FD, the most telling first.
var others = []struct {
	variable string
	isSize   bool
	fix      string
}{
	{"OMPI_COMM_WORLD_SIZE", true, "Open MPI's mpirun speaks only PMIx: use MPICH's mpiexec.hydra, or srun --mpi=pmi2"},
	{"PMI_PORT", false, "run mpiexec without -pmi-port"},
	{"PMI_SIZE", true, "use mpiexec.hydra, srun --mpi=pmi2 or flux run -o pmi=simple"},
	{"FLUX_JOB_SIZE", true, "use flux run -o pmi=simple"},
	{"SLURM_STEP_NUM_TASKS", true, "use srun --mpi=pmi2"},
	{"PMIX_RANK", false, "it speaks only PMIx: use mpiexec.hydra, srun --mpi=pmi2 or flux run -o pmi=simple"},
}

// checkAlone keeps the ranks of a launcher that we cannot speak to from each
// running as a job of one.
func checkAlone() error {
	for _, o := range others {
		switch value := strings.TrimSpace(os.Getenv(o.variable)); {
		case value == "1" && o.isSize:
			return nil
		case value != "":
			return fmt.Errorf("job: %w (%s is set, and PMI_FD is not): %s", ErrUnsupportedLauncher, o.variable, o.fix)
		}
	}
	return nil
}

var joined atomic.Bool

// openLauncher takes over the socket that the launcher left, and returns nil if
// there is no launcher.
func openLauncher() (socket net.Conn, rank, size int, err error) {
	if os.Getenv("PMI_FD") == "" {
		return nil, 0, 1, checkAlone()
	}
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
	file := os.NewFile(uintptr(fd), "PMI_FD")
	defer file.Close() // the copy is close-on-exec
	if socket, err = net.FileConn(file); err != nil {
		return nil, 0, 0, fmt.Errorf("job: PMI_FD %d: %w", fd, err)
	}
	return socket, rank, size, nil
}

var errJoined = errors.New("job: a process can Join its launcher once: share the Job")
