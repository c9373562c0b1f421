package testpeer

import (
	"os"
	"testing"

	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// NeedsFix skips a test that UCX would fail, or abort, with the fixes turned off.
// scripts/check-all also runs some of them anyway, to see that they do fail.
func NeedsFix(t testing.TB, fix ucxfix.Fix) {
	if !ucxfix.Enabled() && os.Getenv("UCXRX_TEST_UNFIXED") == "" {
		t.Skipf("it needs the fix %q, and the fixes are turned off", fix)
	}
}
