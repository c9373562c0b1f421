package link_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

var memoryAndTCP = ucp.Config{Transports: []string{"sm", "tcp"}, Devices: []string{"lo"}}

const (
	mountDevShm = "mount -t tmpfs -o size=%dm tmpfs /dev/shm"
	dockersMiB  = 64
)

// echoServer is a child that answers calls at the address returned.
func echoServer(t testing.TB, s Setup, wrapper ...string) (child, string) {
	c := startChild(t, s, wrapper...)
	c.start("Echo")
	return c, tp.Call[string](c.Process, "Listen", "127.0.0.1:0")
}

func echoes(t testing.TB, p *link.Peer, sizes ...int) {
	t.Helper()
	require.NoError(t, second(Job{N: len(sizes), Sizes: sizes, Calls: true}.run(tp.Context(t), p, nil)))
}

func dial(t testing.TB, n *link.Node, addr string) *link.Peer {
	t.Helper()
	p, err := n.Dial(tp.Context(t), addr)
	require.NoError(t, err)
	return p
}

// Visit dials, calls and closes, and gives the first transport. A server that has
// no descriptor for the socket cannot even refuse, so the dial may give up.
func (r *remote) Visit(v Visit, transport *string) error {
	return v.run(r.node.Load(), transport)
}

type Visit struct {
	Addr     string
	Patience time.Duration
}

func (v Visit) run(n *link.Node, transport *string) error {
	ctx, cancel := context.WithTimeout(context.Background(), v.Patience)
	defer cancel()
	p, err := n.Dial(ctx, v.Addr)
	if err != nil {
		return err
	}
	*transport = p.Transports()[0]
	if _, err = (Job{N: 2, Sizes: []int{8, 20 * kib}, Calls: true}).run(ctx, p, nil); err != nil {
		return err
	}
	return p.Close()
}

// sweep has a child run out of one thing, and then get it back a step at a time.
// At each step it dials and is dialled.
type sweep struct {
	limit tp.Limit
	step  int
	ucx   ucp.Config
}

func (s sweep) isShared() bool { return s.limit == tp.DevShm || s.limit == tp.Segments }

func (s sweep) run(t *testing.T) {
	tp.Shell(t, fmt.Sprintf(mountDevShm, dockersMiB))
	squeezed, squeezedAddr := echoServer(t, Setup{UCX: s.ucx})
	_, otherAddr := echoServer(t, Setup{UCX: s.ucx})
	node := newNode(t, "", link.Config{UCX: s.ucx})
	bystander := dial(t, node, squeezedAddr)
	best := bystander.Transports()[0]
	echoes(t, bystander, 8)
	visits := []func(transport *string) error{
		func(transport *string) error { return Visit{squeezedAddr, tp.Patience}.run(node, transport) },
		func(transport *string) error {
			return tp.Await(t, tp.Go(squeezed.Process, "Visit", Visit{otherAddr, tp.Patience}, transport))
		},
	}

	tp.Call[bool](squeezed.Process, "Squeeze", s.limit)
	if s.limit == tp.Files {
		require.ErrorIs(t, Visit{squeezedAddr, 50 * time.Millisecond}.run(node, new(string)), context.DeadlineExceeded)
	}
	if s.limit == tp.Mappings {
		time.Sleep(time.Second) // for which an earlier count of them stands
	}
	outcomes := make(map[string]int)
	for good, steps := 0, 0; good < len(visits); steps++ {
		require.Less(t, steps, 2000, "it never works: %v", outcomes)
		tp.Call[bool](squeezed.Process, "Ease", s.step*tp.Scaled(1+steps*steps/16, 1))
		good = 0
		for _, visit := range visits {
			var transport string
			if err := visit(&transport); err != nil {
				require.ErrorContains(t, err, string(s.limit))
				transport = "refused"
			} else if transport == best {
				good++
			}
			outcomes[transport]++
		}
		echoes(t, bystander, 8, 3000)
	}
	t.Log(outcomes)
	require.Greater(t, len(outcomes), 1, "the limit was never in the way")
	if s.isShared() && slices.Contains(s.ucx.Transports, "tcp") {
		require.Zero(t, outcomes["refused"])
	}
	tp.Call[bool](squeezed.Process, "Ease", -1)
	echoes(t, bystander, 4*mib)
	echoes(t, dial(t, node, squeezedAddr), 4*mib)
}

func TestEachLimitIsSweptAndSurvived(t *testing.T) {
	t.Parallel()
	steps := map[tp.Limit]int{
		tp.Files: 1, tp.Segments: 1, tp.DevShm: tp.Scaled(8, 1), tp.Mappings: tp.Scaled(400, 16), tp.AddressSpace: tp.Scaled(16, 1),
	}
	for name, s := range map[string]sweep{
		"descriptors,tcp": {limit: tp.Files, ucx: tp.Config("tcp")},
		"descriptors":     {limit: tp.Files, ucx: memoryAndTCP},
		"mappings":        {limit: tp.Mappings, ucx: memoryAndTCP},
		"address space":   {limit: tp.AddressSpace, ucx: memoryAndTCP},
		"devshm":          {limit: tp.DevShm, ucx: memoryAndTCP},
		"devshm,sm":       {limit: tp.DevShm, ucx: tp.Config("sm")},
		"segments":        {limit: tp.Segments, ucx: memoryAndTCP},
		"segments,sm":     {limit: tp.Segments, ucx: tp.Config("sm")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !tp.HasUCX && s.isShared() {
				t.Skip("only UCX uses shared memory")
			}
			tp.NeedsFixes(t)
			tp.NeedsPlainBuild(t, s.limit)
			if s.step = steps[s.limit]; !tp.RanApart(t) {
				s.run(t)
			}
		})
	}
}

func TestServerRecoversFromItsDescriptorLimit(t *testing.T) {
	t.Parallel()
	server, addr := echoServer(t, Setup{Transport: "tcp"})
	tp.Shell(t, fmt.Sprintf("prlimit --pid %d --nofile=%d:", server.Pid(), tp.Scaled(60, 100)))
	idle := len(tp.Descriptors(t, server.Pid()))
	node := newNode(t, "tcp", link.Config{})
	for range 2 {
		p, err := node.Dial(tp.Context(t), addr)
		for ; err == nil; p, err = node.Dial(tp.Context(t), addr) {
			echoes(t, p, 8)
		}
		require.ErrorIs(t, err, link.ErrRefused)
		require.ErrorContains(t, err, "ulimit -n")
		require.Greater(t, len(node.Peers()), 5)
		for _, p := range node.Peers() {
			echoes(t, p, 5000)
			require.NoError(t, p.Close())
		}
		tp.Eventually(t, tp.Patience, "the descriptors are back", func() bool { return len(tp.Descriptors(t, server.Pid())) < idle+10 })
	}
}

func TestWithoutMemoryOnlyTheLargeMessageOrReplyFails(t *testing.T) {
	t.Parallel()
	tp.NeedsPlainBuild(t, tp.AddressSpace)
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		c.start("Echo")
		addr := tp.Call[string](c.Process, "Listen", "127.0.0.1:0")
		tp.Call[bool](c.Process, "Squeeze", tp.AddressSpace)
		tp.Call[bool](c.Process, "Ease", 40)

		large := make([]byte, 60*mib)
		require.ErrorContains(r, p.Send(tp.Context(r), 0, large), "were not sent: cannot allocate memory: raise the address-space limit")
		called := c.run(Job{N: 1, Sizes: []int{8}, Calls: true})
		m, err := r.node.Recv(tp.Context(r))
		require.NoError(r, err)
		m.Release()
		require.NoError(r, m.Reply(tp.Context(r), large))
		require.ErrorContains(r, tp.Await(r, called), "ulimit -v")
		echoes(r, p, 8, 10*kib)

		tp.Call[bool](c.Process, "Ease", -1)
		echoes(r, p, 60*mib)
		echoes(r, dial(r, r.node, addr), 8)
	})
}
