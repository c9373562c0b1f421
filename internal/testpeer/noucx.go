//go:build !linux || !cgo || ucxrx_noucx

package testpeer

import "testing"

// HasUCX is true in the build with it.
const HasUCX = false

var ownRoles Roles

func showUCXsLog() {}

// NeedsFixes has nothing to skip.
func NeedsFixes(testing.TB) {}
