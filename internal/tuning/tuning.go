// Package tuning holds the UCX settings that ucp applies by default, so that
// rxbench's C loop runs on the same ones.
package tuning

// Defaults are what ucp changes in UCX. None needs the peer to agree.
var Defaults = map[string]string{
	// Otherwise failure detection drops shared memory for TCP, in silence.
	"MM_ERROR_HANDLING": "y",
	// UCX's 20 s hides a dead peer too long; 100 ms costs 1% of a core.
	"KEEPALIVE_INTERVAL": "500ms",
	// Wire up at Connect, so that a mismatch shows before the first large message.
	"RESOLVE_REMOTE_EP_ID": "auto",
	// A blocking connect would hold the worker's lock for minutes.
	"TCP_CONN_NB": "y",
	// A listener's port is free at once, as with package net.
	"CM_REUSEADDR": "y",
}
