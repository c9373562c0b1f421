package engine

import "github.com/ucxrx/ucxrx/internal/room"

var (
	// connectionNeed is enough for a context too, and workerNeed for a few devices.
	connectionNeed = room.Need{Descriptors: 4, Mappings: 16, Bytes: 8 << 20}
	workerNeed     = room.Need{Descriptors: 16, Mappings: 64, Bytes: 16 << 20}
)

// RoomForConnections fails unless n more can be under way at once.
func RoomForConnections(n int) error {
	left := room.Spare
	left.Descriptors += (n - 1) * connectionNeed.Descriptors
	return room.Check(connectionNeed, left)
}

// MemoryIsLeft fails unless the process could still map a few workers.
func MemoryIsLeft() error {
	const few = 4
	return room.Check(room.Need{}, room.Need{
		Mappings: room.Spare.Mappings + few*workerNeed.Mappings,
		Bytes:    room.Spare.Bytes + few*workerNeed.Bytes,
	})
}
