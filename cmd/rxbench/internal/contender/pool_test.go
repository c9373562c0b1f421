package contender

import (
	"cmp"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// exchange runs a pass on which the two ends may disagree, as no real run can.
// It returns each end's error; the first to fail cancels the other.
func exchange(t *testing.T, name harness.Contender, drive, answer harness.Pass) (driveErr, answerErr error) {
	t.Helper()
	drive.Count, answer.Count = 10, 10
	drive.Role, answer.Role = harness.Pour, harness.Drain
	if drive.Test.PingPong() {
		drive.Role, answer.Role = harness.Ping, harness.Pong
	}
	ctx, cancel := context.WithCancel(tp.Context(t))
	defer cancel()
	var ends [2]harness.End
	for i := range ends {
		e, err := Open(ctx, harness.Setup{
			Transport: harness.SHM, Contender: name, Largest: max(drive.Size, answer.Size), Leader: i == 0, Local: true,
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = e.Close() })
		ends[i] = e
	}
	require.NoError(t, ends[1].Connect([][]byte{ends[0].Address()}))
	require.NoError(t, ends[0].Connect([][]byte{ends[1].Address()}))

	answered := make(chan error)
	go func() {
		_, err := ends[1].Run(answer, harness.NewMeter(answer))
		if err != nil {
			cancel()
		}
		answered <- err
	}()
	if _, driveErr = ends[0].Run(drive, harness.NewMeter(drive)); driveErr != nil {
		cancel()
	}
	return driveErr, <-answered
}

func TestWrongMessagesFailThePass(t *testing.T) {
	for _, test := range []harness.Test{harness.TagLat, harness.TagBW, harness.AMLat, harness.AMBW} {
		name := cmp.Or(test.Contender(), harness.Reserve)
		plain := harness.Pass{Test: test, Size: 100, Window: 1}
		checked, longer := plain, plain
		checked.Validate = true
		longer.Size++

		t.Run(string(test)+"/bytes", func(t *testing.T) {
			_, err := exchange(t, name, plain, checked)
			assert.ErrorContains(t, err, "validation failed in message 0")
		})
		t.Run(string(test)+"/length", func(t *testing.T) {
			_, err := exchange(t, name, plain, longer)
			assert.ErrorContains(t, err, "has 100 bytes, not 101")
		})
		if test.PingPong() {
			t.Run(string(test)+"/reply", func(t *testing.T) {
				err, _ := exchange(t, name, checked, plain)
				assert.ErrorContains(t, err, "validation failed in message 0")
			})
		}
	}
}

func TestAServerOpensNoContenderOfAComparison(t *testing.T) {
	for _, name := range []harness.Contender{"", harness.CLoop, harness.NetConn} {
		_, err := ForClients(true)(t.Context(), harness.Setup{Transport: harness.SHM, Contender: name})
		assert.ErrorContains(t, err, "unknown mode")
	}
}
