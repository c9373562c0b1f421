//go:build !cgo

package cloop

import _ "github.com/ucxrx/ucxrx" // fails first, and says what to do
