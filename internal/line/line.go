// Package line is a list whose members carry their own links, so that joining
// allocates nothing and leaving costs the same from anywhere.
package line

import "iter"

// Line is members in the order in which they joined. The zero Line is empty.
type Line[T any] struct{ first, last *Spot[T] }

// Spot is a member's place in a line.
type Spot[T any] struct {
	prev, next *Spot[T]
	member     *T // nil while it is in none
}

// InLine reports whether the member is in a line.
func (s *Spot[T]) InLine() bool { return s.member != nil }

// Empty reports that the line has no member.
func (l *Line[T]) Empty() bool { return l.first == nil }

// First is nil for an empty line.
func (l *Line[T]) First() *T {
	if l.first == nil {
		return nil
	}
	return l.first.member
}

// Push adds a member at the back.
func (l *Line[T]) Push(s *Spot[T], member *T) {
	s.prev, s.member = l.last, member
	if l.last == nil {
		l.first = s
	} else {
		l.last.next = s
	}
	l.last = s
}

// Remove does nothing if s is in no line.
func (l *Line[T]) Remove(s *Spot[T]) {
	if s.member == nil {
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
	*s = Spot[T]{}
}

// IsLast reports that no member is behind s.
func (s *Spot[T]) IsLast() bool { return s.next == nil }

// All gives the members in order. The loop must not change the line and go on.
func (l *Line[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for s := l.first; s != nil; s = s.next {
			if !yield(s.member) {
				return
			}
		}
	}
}
