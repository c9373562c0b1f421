//go:build !linux || !cgo || ucxrx_noucx

package ucp

// NewContext is no function in a build without UCX. The compiler shows its text to a program that calls it.
const NewContext = "ucp needs Linux, CGO_ENABLED=1 and no tag ucxrx_noucx"
