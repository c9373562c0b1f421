//go:build !cgo

package ucp

import _ "github.com/ucxrx/ucxrx" // fails first, and says what to do
