package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// across starts a server on one host and its client on the other.
func across(t *testing.T, hosts [2]tp.Host, line string) (server, client *process) {
	t.Helper()
	server = prepare(t, "--server --allow-rma --bind "+hosts[0].IP).behind(hosts[0].Enter()...).start()
	server.await(&server.stderr, "listening on")
	return server, prepare(t, hosts[0].IP+" "+line).behind(hosts[1].Enter()...).start()
}

func TestTwoHosts(t *testing.T) {
	t.Parallel()
	const line = "--validate --sizes 0,8,64k,4M -w 2 -n 10 --json"
	hosts := tp.Hosts(t)
	check := func(p *process) {
		doc := p.exits(0).document()
		assert.Equal(t, []string{"tcp"}, doc.Run.Transports)
		assert.Equal(t, []string{"tcp"}, doc.Run.PeerTransports)
		assert.Len(t, doc.Results, 4)
	}
	for _, test := range []string{"", " -t ucp_get --sizes 1,8,64k,1M"} {
		server, client := across(t, hosts, line+test)
		check(client)
		server.exits(0)
	}

	// The launcher is on the first host, and so in the user namespace already.
	second := slices.DeleteFunc(hosts[1].Enter(), func(word string) bool { return word == "--user" })
	p := prepare(t, line)
	check(p.behind(slices.Concat(hosts[0].Enter(), tp.Hydra, []string{"-n", "1"}, p.cmd.Args, []string{":", "-n", "1"}, second)...).start())
}

// UCX alone would choose shared memory, whose wake-ups do not cross.
func TestDefaultsWorkBetweenNetworkNamespaces(t *testing.T) {
	t.Parallel()
	hosts := tp.Networks(t)
	server, client := across(t, hosts, "--sizes 8,1M -w 2 -n 10 --json")
	assert.Equal(t, []string{"tcp"}, client.exits(0).document().Run.Transports)
	server.exits(0)
}

func TestAPulledCableEndsBothHosts(t *testing.T) {
	t.Parallel()
	hosts := tp.Hosts(t)
	server, client := across(t, hosts, endless+" --timeout 2s")
	client.await(&client.stdout, "tag_lat over tcp")
	pulled := time.Now()
	hosts[1].PullCable(t)
	for _, p := range []*process{client, server} {
		assert.Regexp(t, "rxbench: .*peer", p.exits(exitFailed).stderr.String())
	}
	require.Less(t, time.Since(pulled), tp.Promised(10*time.Second))
}
