package pages

import "golang.org/x/sys/unix"

// choosePageSize keeps a small message from committing a huge page. A large one takes
// a fraction of the faults with them. A kernel without huge pages refuses both.
func choosePageSize(mem []byte, oneBuffer bool) {
	const hugePage = 2 << 20
	if oneBuffer && len(mem) > hugePage {
		_ = unix.Madvise(mem[hugePage:], unix.MADV_HUGEPAGE)
		mem = mem[:hugePage]
	}
	_ = unix.Madvise(mem, unix.MADV_NOHUGEPAGE)
}
