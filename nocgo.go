//go:build !cgo

package ucxrx

// This does not compile, so that the text is the build's one error.
const _ int = "ucxrx needs cgo: install gcc, pkg-config and libucx-dev, and build with CGO_ENABLED=1"
