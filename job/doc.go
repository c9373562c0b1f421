// Package job joins the ranks of a program started by mpiexec, mpirun, srun or
// flux, and lets them exchange small values, such as the addresses of their UCX
// workers. Without a launcher, the program is a job of one.
//
// It speaks the PMI-1 wire protocol, and needs neither cgo nor an MPI library.
// Built with -tags ucxrx_pmix it also speaks PMIx, as Open MPI's mpirun
// requires, and then needs cgo and libpmix. See docs/launchers.md.
//
// Every method is safe from any goroutine.
package job
