package doctor

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestMain(m *testing.M) {
	tp.Init(tp.Roles{"neighbours": func() error {
		c, err := ucp.NewContext(ucp.Config{})
		if err != nil {
			return err
		}
		fmt.Println("the library has started")
		_, err = describeContext()
		return errors.Join(err, c.Close())
	}})
	os.Exit(m.Run())
}

// This package uses UCX from C of its own, as an MPI library in the same process would.
func TestAnotherUsersLogStaysOnStdout(t *testing.T) {
	out, err := tp.Command(t, "neighbours", "env", "UCX_TLS=pigeon,tcp", "ASAN_OPTIONS=verify_asan_link_order=0", "stdbuf", "-oL").Output()
	require.NoError(t, err)
	require.Regexp(t, `^the library has started\n.*WARN.*pigeon`, string(out))
}
