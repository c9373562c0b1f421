package ucp

// Tag labels a message. Its meaning is up to the program.
type Tag uint64

// Filter selects the messages whose tag, in the bits of Mask, equals Tag. The
// zero Filter matches all. Bits of Tag outside Mask are an error.
type Filter struct{ Tag, Mask Tag }

// Exact matches t alone.
func Exact(t Tag) Filter { return Filter{Tag: t, Mask: ^Tag(0)} }

// Info describes a message.
type Info struct {
	Tag  Tag
	Size int // the true size, even of a message that did not fit
}
