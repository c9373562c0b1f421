//go:build !ucxrx_pmix

package job

import "context"

// openPMIx has no libpmix to call, so it lets only a lone rank run.
func openPMIx(context.Context) (l launcher, rank, size int, err error) {
	return nil, 0, 1, checkAlone()
}
