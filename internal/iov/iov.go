// Package iov treats a list of byte slices as the bytes of them all, in order.
package iov

// MaxParts bounds the parts of one message, in ucp and in link.
const MaxParts = 1 << 18

// Size is the number of bytes in all the spans.
func Size(spans [][]byte) (size int) {
	for _, span := range spans {
		size += len(span)
	}
	return size
}

// AppendFront appends the spans of the first n bytes to list.
func AppendFront(list, spans [][]byte, n int) [][]byte {
	for i := 0; i < len(spans) && n > 0; i++ {
		list = append(list, spans[i][:min(n, len(spans[i]))])
		n -= len(spans[i])
	}
	return list
}

// Skip gives what follows the first n bytes. It may shorten a span in the caller's list.
func Skip(spans [][]byte, n int) [][]byte {
	for len(spans) > 0 && n >= len(spans[0]) {
		n -= len(spans[0])
		spans = spans[1:]
	}
	if len(spans) > 0 {
		spans[0] = spans[0][n:]
	}
	return spans
}

// Scatter copies as much of p as fits into spans.
func Scatter(spans [][]byte, p []byte) (n int) {
	for i := 0; i < len(spans) && n < len(p); i++ {
		n += copy(spans[i], p[n:])
	}
	return n
}

// Gather copies as much of spans as fits into p.
func Gather(p []byte, spans [][]byte) (n int) {
	for _, span := range spans {
		n += copy(p[n:], span)
	}
	return n
}
