package job

import (
	"errors"
	"fmt"
	"net"
)

// Errors for errors.Is. After the last two, every call fails alike. After
// Close, calls fail with net.ErrClosed.
var (
	// ErrNotFound means that the rank had not put the key before the last Fence.
	ErrNotFound = errors.New("no such key")
	// ErrUnsupportedLauncher means that the launcher does not offer PMI-1, and
	// either offers no PMIx or the program was built without the tag ucxrx_pmix.
	ErrUnsupportedLauncher = errors.New("the launcher does not offer PMI-1")
	// ErrLauncherGone means that the connection to the launcher has ended.
	ErrLauncherGone = errors.New("the launcher is gone")
	// ErrProtocol means that the launcher's reply was malformed.
	ErrProtocol = errors.New("malformed reply from the launcher")
)

var errClosed = fmt.Errorf("job: closed: %w", net.ErrClosed)

func launcherGone(cause error) error {
	return fmt.Errorf("job: %w: it ended the job, or died (%w)", ErrLauncherGone, cause)
}
