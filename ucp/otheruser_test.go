package ucp_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/testpeer/otheruser"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() {
	roles["beside another user"] = func() error {
		c, err := ucp.NewContext(ucp.Config{})
		if err != nil {
			return err
		}
		fmt.Println("the library has started")
		theirs, err := otheruser.DescribeContext()
		fmt.Println(theirs)
		return errors.Join(err, c.Close())
	}
}

func TestAnotherUserOfUCXKeepsItsLogAndItsDevices(t *testing.T) {
	t.Parallel()
	onHosts(t, "in one process", func(t *testing.T) {
		wrapper := append(tp.Hosts(t)[0].Enter(), "env", "UCX_TLS=cuda_copy,tcp", "ASAN_OPTIONS=verify_asan_link_order=0", "stdbuf", "-oL")
		out, err := tp.Command(t, "beside another user", wrapper...).Output()
		require.NoError(t, err)
		require.Regexp(t, `^the library has started\n.*WARN.*cuda_copy`, string(out))
		require.Contains(t, string(out), "tcp/eth0")
	})
}
