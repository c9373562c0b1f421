package calls

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each byte is a step: a call arrives, is given up, is answered, or is refused with all later ones.
func FuzzIncoming(f *testing.F) {
	f.Add([]byte{0, 0, 1, 5, 9, 0, 2, 6, 10, 0, 0, 19, 0, 13, 14})
	f.Fuzz(func(t *testing.T, steps []byte) {
		var in Incoming
		waits, ends := map[uint32]bool{}, map[uint32]int{}
		for _, step := range steps {
			switch id := uint32(step / 4); step % 4 {
			case 0:
				if id, seen := in.Arrive(0); seen {
					waits[id], ends[id] = true, 0
					in.OnEnd(id, func() { ends[id]++ })
				}
			case 1:
				in.GiveUp(id, context.Canceled)
				delete(waits, id)
			case 2:
				if a, ok := in.BeginAnswer(id); ok {
					_, again := in.BeginAnswer(id)
					require.False(t, again)
					in.EndAnswer(a, true)
				}
				delete(waits, id)
			case 3:
				in.Refuse(uint64(id))
				for later := range waits {
					if later >= id {
						delete(waits, later)
					}
				}
			}
		}
		require.Equal(t, len(waits), in.Awaited(), "or Shutdown would wait for ever")
		for id, count := range ends {
			require.Equal(t, waits[id], in.Waits(id))
			require.Equal(t, map[bool]int{true: 0, false: 1}[waits[id]], count, "call %d", id)
		}
	})
}

func TestCallsThatAreNeverAnsweredAreForgotten(t *testing.T) {
	var in Incoming
	for range mostIncoming + 1 {
		in.Arrive(0)
	}
	require.Less(t, in.table.count, mostIncoming)
	require.Equal(t, in.table.count, in.Awaited())
	require.False(t, in.Waits(0))
	_, ok := in.BeginAnswer(0)
	require.True(t, ok, "it can still be answered")
}

func TestWhichCallsAreUnseen(t *testing.T) {
	var out Outgoing[struct{}]
	first, second, unsent := out.New(), out.New(), out.New()
	out.Enrol(first)
	out.Enrol(second)
	unseen := func() []bool { return []bool{out.Unseen(first), out.Unseen(second), out.Unseen(unsent)} }
	require.Equal(t, []bool{false, false, true}, unseen())
	out.Refuse(1, true)
	out.Refuse(0, false)
	require.Equal(t, []bool{false, true, true}, unseen())
	require.True(t, out.ShuttingDown(), "only the first word counts")
}
