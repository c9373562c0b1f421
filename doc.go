// Package ucxrx receives tagged messages over UCX (RDMA, shared memory, TCP)
// at the speed of C, with Go's slices, contexts and errors.
//
// This package only links UCX. Import one of these:
//
//   - [github.com/ucxrx/ucxrx/rxpool] receives messages of any size.
//   - [github.com/ucxrx/ucxrx/ucp] has workers, endpoints and sends.
package ucxrx

import _ "github.com/ucxrx/ucxrx/internal/ucx" // link flags
