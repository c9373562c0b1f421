package line

// Spares keeps values for their next use, so that a steady flow allocates nothing.
type Spares[T any] struct{ free []*T }

// mostSpares bounds what a burst leaves behind.
const mostSpares = 256

// Get gives a value as Put left it, or else a zero one.
func (s *Spares[T]) Get() *T {
	last := len(s.free) - 1
	if last < 0 {
		return new(T)
	}
	v := s.free[last]
	s.free = s.free[:last]
	return v
}

// Put takes back a value that nothing uses any more.
func (s *Spares[T]) Put(v *T) {
	if len(s.free) < mostSpares {
		s.free = append(s.free, v)
	}
}
