//go:build !cgo || ucxrx_noucx

package link_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestInsistingOnUCXIsAnError(t *testing.T) {
	t.Parallel()
	for _, cfg := range []ucp.Config{
		{Transports: []string{"sm"}}, {Transports: []string{"rc", "sm"}}, {Settings: map[string]string{"UCX_TLS": "^tcp"}},
	} {
		require.Regexp(t, "leaves no route: add tcp.*built without UCX", second(link.New(link.Config{UCX: cfg})))
	}
	r := newRig(t, "", link.Config{UCX: ucp.Config{Transports: []string{"sm", "rc", "tcp"}}})
	r.stillServes()
}
