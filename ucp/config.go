package ucp

import "github.com/ucxrx/ucxrx/internal/tuning"

// Config sets up a Context.
type Config struct {
	// Transports are UCX's names, such as "sm", "tcp" or "rc". Empty means
	// UCX_TLS, or else all. Naming one that is missing is an error.
	Transports []string
	// Devices are network devices, such as "lo" or "mlx5_0:1". Empty means
	// UCX_NET_DEVICES, or else all, of which each connection takes one that reaches its peer.
	Devices []string
	// Settings are UCX's, as "ucx_info -c" lists them, with or without "UCX_".
	// They beat the environment, which beats this package's defaults.
	Settings map[string]string
	// RMA turns on Expose and Remote. Both ends of a connection must choose alike.
	//
	// Over TCP and shared memory, UCX checks no key: ANY PEER CAN THEN READ AND WRITE
	// ALL OF THIS PROCESS'S MEMORY, or crash it. Between Go programs, prefer the
	// regions of package link, whose owner checks every transfer.
	RMA bool
	// NativePeers is for talking to UCX programs other than ucxrx, such as C ones. Two
	// ucxrx ends must choose alike.
	//
	// It keeps UCX's own TCP settings, and leaves every worker's TCP ports open: WHOEVER
	// CAN REACH ONE CAN THEN WRITE THIS PROCESS'S MEMORY. Without it, a port lets in only
	// those who have the worker's Address, or whom its Listener has accepted.
	NativePeers bool
}

// FastTCP returns Settings that speed up large messages over TCP, by larger segments.
// Both ends must use them. Those segments are the default, except with NativePeers.
func FastTCP() map[string]string {
	settings := tuning.LargeSegments()
	settings["RNDV_THRESH"] = "256k"
	return settings
}
