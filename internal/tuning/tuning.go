// Package tuning knows UCX's settings, and needs no UCX: how they are spelt, and which
// ucp applies by default, so that rxbench's C loop runs on the same ones.
package tuning

import "maps"

// Defaults are what ucp changes in UCX 1.minor. None needs the peer to agree.
func Defaults(minor uint8) map[string]string {
	settings := maps.Clone(everyVersion)
	if minor == 13 {
		// It aborts when handling one socket's event closes another socket of the same poll.
		settings["TCP_MAX_POLL"] = "1"
	}
	if minor >= 16 {
		// They would pass over a host's address if that is on a bridge. Package host leaves Docker's out.
		settings["TCP_BRIDGE_ENABLE"] = "y"
	}
	if minor >= 17 {
		// Out of shared memory, they would take private memory instead, and crash.
		settings["SYSV_ALLOC"], settings["POSIX_ALLOC"] = "md", "md"
	}
	if minor >= 22 {
		// At level debug they would print these tables to stdout, past the log's handlers.
		settings["PROTO_INFO"], settings["PRINT_TRANSPORT_TABLES"] = "n", "n"
	}
	return settings
}

// NeverWaits reports that UCX 1.minor would send a message of any size without waiting for its receive,
// over TCP and shared memory. RNDV_THRESH would mend that, but also keep an RDMA card from reading
// smaller messages in place. So ucx/send.c marks each large message instead.
func NeverWaits(minor uint8) bool { return minor >= 16 && minor < 22 }

// LargeSegments speed large messages over TCP up. Both ends need them, so they are the
// default only where every peer is a ucxrx worker.
func LargeSegments() map[string]string {
	return map[string]string{"TCP_TX_SEG_SIZE": "256k", "TCP_RX_SEG_SIZE": "256k"}
}

var everyVersion = map[string]string{
	// Otherwise failure detection drops shared memory for TCP, in silence.
	"MM_ERROR_HANDLING": "y",
	// UCX's 20 s hides a dead peer too long; 100 ms costs 1% of a core.
	"KEEPALIVE_INTERVAL": "500ms",
	// Wire up at Connect, so that a mismatch shows before the first large message.
	"RESOLVE_REMOTE_EP_ID": "auto",
	// A blocking connect would hold the worker's lock for minutes.
	"TCP_CONN_NB": "y",
	// A waiting message of over 1 KiB would take a whole TCP segment. ucxfix/backlog.c counts on these sizes.
	"RX_MPOOL_SIZES": "64,256,1kb,4kb,16kb,64kb",
	// A listener's port is free at once, as with package net.
	"CM_REUSEADDR": "y",
}
