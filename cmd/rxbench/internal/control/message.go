// Package control is the connection on which two rxbench processes agree what
// to run. It also tells each at once when the other is gone.
package control

import "github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"

// Message has exactly one field set. The client sends Hello, any number of
// Passes, then Bye; the server answers with Welcome, a Report for each pass,
// then Bye. Either may send Failure at any time, as its last word.
type Message struct {
	Hello   *Hello      `json:"hello,omitempty"`
	Welcome *Identity   `json:"welcome,omitempty"`
	Pass    *bench.Pass `json:"pass,omitempty"`
	Report  *Report     `json:"report,omitempty"`
	Bye     bool        `json:"bye,omitempty"`
	Failure string      `json:"failure,omitempty"`
}

// Identity describes one end to the other.
type Identity struct {
	UCX     string `json:"ucx_version"`
	Address []byte `json:"address"`
}

// Hello opens a run.
type Hello struct {
	Identity
	Setup bench.Setup `json:"setup"`
}

// Report is the server's account of a pass.
type Report struct {
	Tally      bench.Tally `json:"tally"`
	Transports []string    `json:"transports"`
}
