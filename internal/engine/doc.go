// Package engine runs UCX workers: the lock, the waiting, the operations in
// flight, the receive queues and the endpoints of each. Packages ucp, rxpool and
// link stand on it.
//
// One [Mutex] guards a worker and all that belongs to it, also in those
// packages. Nobody sleeps or runs user code while holding it. A method takes it,
// unless it is a [Queue]'s or a wait.List's, or its name or comment says that
// the caller does.
//
// Package ucp defines its types as these, so they must export no field.
package engine
