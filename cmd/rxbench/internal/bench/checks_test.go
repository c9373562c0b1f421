package bench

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

func TestBalanceFindsAMissingMessageInEitherDirection(t *testing.T) {
	even := Tallies{Client: Tally{Sent: 10, Received: 8, Lost: 1}, Server: Tally{Sent: 9, Received: 8, Lost: 2}}
	assert.NoError(t, even.Balance())
	out, back := even, even
	out.Server.Lost--
	back.Client.Received--
	assert.ErrorContains(t, out.Balance(), "client sent 10")
	assert.ErrorContains(t, back.Balance(), "server sent 9")
}

func TestChecksRefuseWhatIsOutOfBounds(t *testing.T) {
	setup := Setup{TCP, Grow, 64, time.Second}
	assert.NoError(t, setup.Check())
	for _, s := range []Setup{
		{"pigeon", Grow, 64, time.Second}, {TCP, "", 64, time.Second}, {TCP, Grow, -1, time.Second},
		{TCP, Grow, MaxSize + 1, time.Second}, {TCP, Grow, 64, 0}, {TCP, Grow, 64, 2 * time.Hour},
	} {
		assert.Error(t, s.Check(), "%+v", s)
	}
	assert.NoError(t, Pass{Latency, 64, 1, true}.Check(setup))
	for _, p := range []Pass{
		{"put_lat", 8, 1, false}, {Latency, 65, 1, false}, {Latency, -1, 1, false},
		{Bandwidth, 8, 0, false}, {Bandwidth, 8, MaxWindow + 1, false},
	} {
		assert.Error(t, p.Check(setup), "%+v", p)
	}
}

func TestStepsKeepWhatWasAskedAndBoundTheRest(t *testing.T) {
	asked := Plan{Test: Bandwidth, Sizes: []int{64 << 20}, Iterations: 7, Warmup: 0, Window: 5}.Steps()
	assert.Equal(t, []Step{{Pass: Pass{Bandwidth, 64 << 20, 5, false}, Measure: Limit{Count: 7}}}, asked)

	open := Plan{Test: Bandwidth, Sizes: []int{0, 2 << 20, 64 << 20}, Warmup: -1}.Steps()
	for i, window := range []int{32, 32, 2} {
		assert.Equal(t, window, open[i].Pass.Window)
		assert.Positive(t, open[i].Warmup.Time)
		assert.Positive(t, open[i].Measure.Time)
	}
}
