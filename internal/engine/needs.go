package engine

import "github.com/ucxrx/ucxrx/internal/room"

var (
	// spare is what every set-up leaves for the connections that exist, for UCX's
	// own thread and for Go's runtime.
	spare = room.Need{Descriptors: 8, Mappings: 1024, Bytes: 48 << 20}
	// connectionNeed is enough for a context too, and workerNeed for a few devices.
	connectionNeed = room.Need{Descriptors: 4, Mappings: 16, Bytes: 8 << 20}
	workerNeed     = room.Need{Descriptors: 16, Mappings: 64, Bytes: 16 << 20}
)

// RoomForConnections fails unless n more can be under way at once.
func RoomForConnections(n int) error {
	left := spare
	left.Descriptors += (n - 1) * connectionNeed.Descriptors
	return room.Check(connectionNeed, left)
}

// MemoryIsLeft fails unless the process could still map a few workers.
func MemoryIsLeft() error {
	const few = 4
	return room.Check(room.Need{}, room.Need{
		Mappings: spare.Mappings + few*workerNeed.Mappings,
		Bytes:    spare.Bytes + few*workerNeed.Bytes,
	})
}
