// Package job joins the ranks of a program started by mpiexec, srun or flux, and
// lets them exchange small values, such as the addresses of their UCX workers.
//
// It speaks the PMI-1 wire protocol, and needs neither cgo nor an MPI library.
// Without a launcher, the program is a job of one.
//
// Every method is safe from any goroutine.
package job
