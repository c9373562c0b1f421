//go:build !cgo

package ucxfix

import _ "github.com/ucxrx/ucxrx" // fails first, and says what to do
