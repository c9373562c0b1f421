package harness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestVerifyRefusesAnotherTransport(t *testing.T) {
	assert.NoError(t, SHM.Verify([]string{"posix", "sysv", "cma"}))
	assert.NoError(t, TCP.Verify([]string{"tcp"}))
	assert.NoError(t, RDMA.Verify([]string{"rc_verbs", "ud_mlx5", "dc_mlx5"}))
	assert.NoError(t, Auto.Verify([]string{"sysv", "tcp"}))
	assert.EqualError(t, SHM.Verify([]string{"sysv", "tcp"}), "asked for shm, but UCX chose sysv+tcp")
	assert.Error(t, RDMA.Verify([]string{"tcp"}))
	assert.Error(t, TCP.Verify([]string{"self"}))
	assert.Error(t, TCP.Verify(nil))
}

func TestChecksRefuseWhatIsOutOfBounds(t *testing.T) {
	setup := func(transport Transport, largest int, timeout time.Duration) Setup {
		return Setup{Transport: transport, Contender: Grow, Largest: largest, Timeout: timeout}
	}
	good := setup(TCP, 64, time.Second)
	assert.NoError(t, good.check())
	for _, s := range []Setup{
		setup("pigeon", 64, time.Second), setup(TCP, -1, time.Second), setup(TCP, MaxSize+1, time.Second),
		setup(TCP, 64, 0), setup(TCP, 64, 2*time.Hour),
	} {
		assert.Error(t, s.check(), "%+v", s)
	}
	assert.NoError(t, Pass{Test: TagLat, Size: 64, Window: 1, Validate: true}.check(good))
	for _, p := range []Pass{
		{Test: "put_lat", Size: 8, Window: 1}, {Test: TagLat, Size: 65, Window: 1}, {Test: TagLat, Size: -1, Window: 1},
		{Test: TagBW, Size: 8}, {Test: TagBW, Size: 8, Window: MaxWindow + 1},
	} {
		assert.Error(t, p.check(good), "%+v", p)
	}
	huge := Pass{Test: PutBW, Size: MaxSize, Window: 5, Validate: true}
	assert.ErrorContains(t, huge.check(setup(TCP, MaxSize, time.Second)), "too large to validate")
}

func TestStepsKeepWhatWasAskedAndBoundTheRest(t *testing.T) {
	asked := Plan{Test: TagBW, Sizes: []int{64 << 20}, Iterations: 7, Warmup: 0, Window: 5}.step(64 << 20)
	assert.Equal(t, step{pass: Pass{Test: TagBW, Size: 64 << 20, Window: 5}, measure: Limit{Count: 7}}, asked)

	open := Plan{Test: TagBW, Sizes: []int{0, 2 << 20, 64 << 20}, Warmup: -1}
	for i, window := range []int{32, 32, 2} {
		s := open.step(open.Sizes[i])
		assert.Equal(t, window, s.pass.Window)
		assert.Positive(t, s.warmup.Time)
		assert.Positive(t, s.measure.Time)
	}
}
