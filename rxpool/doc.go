// Package rxpool receives tagged messages of any size from a UCX worker.
//
// UCX wants a buffer before it knows a message's size, and destroys a message
// that does not fit. A [Pool] takes that problem over. It keeps receives posted,
// queues their completions, and hands out each [Message] in place, with no copy
// and no allocation. [Message.Release] posts the buffer again.
//
// No message is lost in silence: one that was matched and cannot be delivered
// is reported, in the stream, as a [LostError].
//
// Every zero-valued config works, and every method is safe from any goroutine.
package rxpool
