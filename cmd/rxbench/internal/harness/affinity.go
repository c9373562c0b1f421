package harness

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AllowedCPUs lists the CPUs that this process may run on.
func AllowedCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := range 8 * int(unsafe.Sizeof(set)) {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// Pin moves every thread to cpus, since a goroutine may run on any of them.
// Later threads inherit the setting. An empty list changes nothing.
func Pin(cpus []int) error {
	if len(cpus) == 0 {
		return nil
	}
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	// A thread not yet moved may start another: repeat until none is new.
	moved := map[string]bool{}
	for again := true; again; {
		again = false
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, t := range threads {
			if moved[t.Name()] {
				continue
			}
			moved[t.Name()], again = true, true
			tid, _ := strconv.Atoi(t.Name()) // the kernel names them by number
			if err := unix.SchedSetaffinity(tid, &set); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pin to CPUs %v: %w", cpus, err)
			}
		}
	}
	return nil
}

// SplitCPUs shares cpus between two processes, half each. They share a lone CPU.
func SplitCPUs(cpus []int) (first, second []int) {
	if len(cpus) < 2 {
		return cpus, cpus
	}
	half := (len(cpus) + 1) / 2
	return cpus[:half], cpus[half:]
}

// FormatCPUs writes a list as the flag --cpus takes it.
func FormatCPUs(cpus []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(cpus), "[]"), " ", ",")
}

// DealCPU gives each of many processes one of cpus, in turn, or none if there is none.
func DealCPU(cpus []int, process int) []int {
	if len(cpus) == 0 {
		return nil
	}
	return []int{cpus[process%len(cpus)]}
}
