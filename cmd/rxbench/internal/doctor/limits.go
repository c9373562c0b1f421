package doctor

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

const (
	// workerShm is what UCX's posix transport takes for an idle worker, rounded up.
	workerShm = 5 << 20
	// defaultReserve is Depth × MaxSize of a zero rxpool.Config.
	defaultReserve = 32 * 64 << 20
)

func sharedMemory() finding {
	const path = "/dev/shm"
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return unknown(path, err)
	}
	if unix.Access(path, unix.W_OK) != nil {
		return finding{fine, path, "not writable", "Workers do without it, and share System V memory."}
	}
	if fs.Blocks == 0 {
		return finding{fine, path, "unlimited", "Only memory limits the number of workers."}
	}
	free, size := fs.Bavail*uint64(fs.Bsize), fs.Blocks*uint64(fs.Bsize)
	f := finding{fine, path, humanize.IBytes(free) + " free of " + humanize.IBytes(size),
		fmt.Sprintf("Room for about %d workers, at %s each and more under load.", free/workerShm, humanize.IBytes(workerShm))}
	if free < 16*workerShm {
		f.verdict = warning
		f.meaning += " Enlarge it; in a container, with --shm-size."
	}
	return f
}

func lockedMemory(rdma bool) finding {
	const topic = "locked memory"
	value, limited, err := limit(unix.RLIMIT_MEMLOCK)
	switch {
	case err != nil:
		return unknown(topic, err)
	case !limited:
		return finding{fine, topic, value, "RDMA can pin buffers of any size."}
	case rdma:
		return finding{warning, topic, value,
			"RDMA pins its queues and large messages, and fails past this without CAP_IPC_LOCK: set ulimit -l unlimited."}
	}
	return finding{fine, topic, value, "Shared memory and TCP pin nothing. For RDMA, set ulimit -l unlimited."}
}

// addressSpace tries a pool's kind of mapping, as several limits bear on it.
func addressSpace() finding {
	const topic = "address space"
	value, _, err := limit(unix.RLIMIT_AS)
	if err != nil {
		return unknown(topic, err)
	}
	pool := "The " + humanize.IBytes(defaultReserve) + " that a default pool reserves"
	mem, err := unix.Mmap(-1, 0, defaultReserve, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return finding{warning, topic, value, pool + " do not fit: use mode Probe, lower Depth or MaxSize, or check ulimit -v, ulimit -d and overcommit."}
	}
	if err := unix.Munmap(mem); err != nil {
		return unknown(topic, err)
	}
	return finding{fine, topic, value, pool + " (Depth × MaxSize) fit."}
}

func limit(resource int) (text string, limited bool, _ error) {
	var l unix.Rlimit
	if err := unix.Getrlimit(resource, &l); err != nil || l.Cur == unix.RLIM_INFINITY {
		return "unlimited", false, err
	}
	return humanize.IBytes(l.Cur), true, nil
}
