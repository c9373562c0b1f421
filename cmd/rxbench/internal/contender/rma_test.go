package contender

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// The ends disagree on the size, so that the second slot is not where its checker looks.
func TestMisplacedBytesFailPutsAndGets(t *testing.T) {
	drive := harness.Pass{Test: harness.PutBW, Size: 96, Window: 2, Validate: true}
	answer := drive
	answer.Size = 104
	_, err := exchange(t, harness.RMA, drive, answer)
	assert.ErrorContains(t, err, "validation failed in message 0: byte 96 of 104")

	drive.Test, answer.Test = harness.Get, harness.Get
	err, _ = exchange(t, harness.RMA, drive, answer)
	assert.ErrorContains(t, err, "validation failed in message 1")
}

// ucp refuses a connection whose ends differ in Config.RMA.
func TestOnlyPutsAndGetsTurnRMAOn(t *testing.T) {
	open := func(name harness.Contender) harness.End {
		e, err := ForClients(true)(tp.Context(t), harness.Setup{Transport: harness.SHM, Contender: name, Local: true})
		require.NoError(t, err)
		t.Cleanup(func() { _ = e.Close() })
		return e
	}
	withRMA := [][]byte{open(harness.RMA).Address()}
	for _, name := range []harness.Contender{harness.Reserve, harness.Active} {
		assert.ErrorContains(t, open(name).Connect(withRMA), "Config.RMA is true at the peer and false here", name)
	}
}
