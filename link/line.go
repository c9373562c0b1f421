package link

// line is a list whose members carry their own links, so that joining allocates
// nothing and leaving costs the same from anywhere.
type line[T any] struct{ first, last *spot[T] }

// spot is a member's place in a line.
type spot[T any] struct {
	prev, next *spot[T]
	of         *T // nil while it is in none
}

func (l *line[T]) push(s *spot[T], member *T) {
	s.prev, s.of = l.last, member
	if l.last == nil {
		l.first = s
	} else {
		l.last.next = s
	}
	l.last = s
}

// remove does nothing if s is not in the line.
func (l *line[T]) remove(s *spot[T]) {
	if s.of == nil {
		return
	}
	if s.prev == nil {
		l.first = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		l.last = s.prev
	} else {
		s.next.prev = s.prev
	}
	*s = spot[T]{}
}
