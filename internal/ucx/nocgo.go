//go:build !cgo

package ucx

import _ "github.com/ucxrx/ucxrx/internal/ucxfix" // fails first, and says what to do
