package ranks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/job"
)

func TestCheckRefusesAllButTheNextMessage(t *testing.T) {
	j, err := job.Join(t.Context())
	require.NoError(t, err)
	defer j.Close()
	check := func(from int, seq int64, size, meantFor int) error {
		x := &exchange{mesh: &mesh{job: j}, plan: harness.Plan{Sizes: []int{8, 100}, Validate: true}, taken: []int64{0, 3}}
		content := make([]byte, size)
		contentOf(from, meantFor, seq).Fill(content)
		return x.check(tagOf(from, seq), size, content)
	}
	require.NoError(t, check(1, 3, 100, 0))
	require.ErrorContains(t, check(1, 5, 100, 0), "in place of message 3")
	require.ErrorContains(t, check(1, 3, 99, 0), "of 99 bytes")
	require.ErrorContains(t, check(1, 3, 100, 2), "byte 0 of 100")
	require.ErrorContains(t, check(2, 0, 8, 0), "from no rank")
}
