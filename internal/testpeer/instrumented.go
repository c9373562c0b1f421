//go:build race || asan

package testpeer

// Instrumented is true under the race detector and ASan.
const Instrumented = true
