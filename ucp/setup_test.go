package ucp_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// meet listens at one host, is dialled at another, and passes a large message.
func meet(t *testing.T, cfg ucp.Config, listenHost, dialHost string) {
	_, w := tp.Open(t, cfg, ucp.WorkerConfig{})
	l, err := w.Listen(net.JoinHostPort(listenHost, "0"))
	require.NoError(t, err)
	_, port, _ := net.SplitHostPort(l.Addr().String())
	peer := tp.Start(t, tp.Setup{UCX: cfg})
	dialed := peer.Dial(tp.Target{HostPort: net.JoinHostPort(dialHost, port)})
	ep, err := l.Accept(tp.Context(t), ucp.EndpointConfig{})
	require.NoError(t, err)
	require.NoError(t, tp.Await(t, dialed))
	peer.StartPool(rxpool.Config{})
	require.NoError(t, ep.Send(tp.Context(t), 1, tp.Fill(1, make([]byte, mib))))
	require.Equal(t, []tp.Msg{{Tag: 1, Size: mib}}, peer.Receive(1))
}

func TestIPv6WorksOrSaysHow(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	refused := func(w *ucp.Worker, address, advice string) {
		require.ErrorContains(t, second(w.Listen(address)), advice)
		require.ErrorContains(t, second(w.Dial(tp.Context(t), address, ucp.EndpointConfig{})), advice)
	}
	tp.Shell(t, "ip address add fd00::1/128 dev lo nodad")
	four := newRig(t, "tcp").worker
	refused(four, "[fd00::1]:7", "for IPv6, set TCP_AF_PRIO to inet6,inet")
	refused(four, "[::1]:7", "IPv6")
	refused(four, "[fe80::1%lo]:7", "link-local IPv6")
	meet(t, tp.Config("tcp"), "::", "localhost")

	cfg := tp.Config("tcp")
	cfg.Settings = map[string]string{"TCP_AF_PRIO": "inet6,inet"}
	_, six := tp.Open(t, cfg, ucp.WorkerConfig{})
	refused(six, "127.0.0.1:7", "for IPv4, set TCP_AF_PRIO to inet,inet6")
	meet(t, cfg, "fd00::1", "fd00::1")
	meet(t, cfg, "::", "fd00::1%lo")

	// With one kind of address, no setting is needed.
	tp.Shell(t, "ip address del 127.0.0.1/8 dev lo")
	meet(t, tp.Config("tcp"), "", "fd00::1")
	if strings.HasPrefix(ucp.Version(), "1.13.") {
		_, open := tp.Open(t, native("tcp"), ucp.WorkerConfig{})
		refused(open, "[::1]:7", "UCX 1.13 cannot use the IPv6 loopback")
		if !ucxfix.Enabled() {
			return
		}
	}
	tp.Shell(t, "ip address del fd00::1/128 dev lo")
	meet(t, tp.Config("tcp"), "::1%lo", "::1")
}

func TestEveryLoopbackAddressWorks(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	meet(t, tp.Config("tcp"), "127.0.1.1", "127.0.1.1")
	meet(t, tp.Config("tcp"), "", "127.0.1.1")
}

var asNobody = strings.Fields("setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override --pdeathsig=KILL")

func TestAnotherUserGetsTCPOrTheCause(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Keepalive)
	if os.Geteuid() != 0 {
		t.Skip("being another user needs root")
	}
	both := ucp.Config{Transports: []string{"sm", "tcp"}}
	_, w := tp.Open(t, both, ucp.WorkerConfig{})
	pool, err := rxpool.New(w, rxpool.Config{})
	require.NoError(t, err)
	peer := tp.Start(t, tp.Setup{UCX: both}, asNobody...)
	peer.Connect(tp.Target{Address: w.Address()})
	peer.StartPool(rxpool.Config{})
	peer.Echo()
	ep, err := w.Connect(peer.Address, ucp.EndpointConfig{})
	require.NoError(t, err)
	require.Equal(t, []string{"tcp"}, ep.Transports())
	require.NoError(t, ep.Send(tp.Context(t), 1, make([]byte, mib)))
	m, err := pool.Recv(tp.Context(t))
	require.NoError(t, err)
	m.Release()

	r, peer := newRig(t, "sm"), tp.Start(t, tp.Setup{UCX: tp.Config("sm")}, asNobody...)
	require.ErrorContains(t, second(r.worker.Connect(peer.Address, ucp.EndpointConfig{})), "another user")
	err = peer.TryConnect(r.worker.Address())
	require.ErrorContains(t, err, "another user")
	require.NotContains(t, err.Error(), "/dev/shm")
}

func init() {
	roles["misname"] = func() error {
		for _, cfg := range []ucp.Config{{Transports: []string{"pigeon"}}, {Transports: []string{"tcp", "pigeon"}}, {Devices: []string{"nosuch0"}}} {
			fmt.Println("=>", second(ucp.NewContext(cfg)))
		}
		return nil
	}
	roles["talk"] = talk
	roles["idle"] = func() error { return nil }
}

func TestErrorsDoNotDependOnTheLogLevel(t *testing.T) {
	t.Parallel()
	var first []string
	for _, level := range []string{"warn", "fatal", "error", "info", "debug"} {
		out, err := tp.Command(t, "misname", "env", "UCX_LOG_LEVEL="+level).CombinedOutput()
		require.NoError(t, err, "%s", out)
		errs := regexp.MustCompile(`=> .*(pigeon|nosuch0).*name only what this machine has.*`).FindAllString(string(out), -1)
		require.Len(t, errs, 3, "%s", out)
		if first == nil {
			first = errs
		}
		require.Equal(t, first, errs, level)
	}
}

func talk() error {
	c, err := ucp.NewContext(ucp.Config{})
	if err != nil {
		return err
	}
	from, fromErr := c.NewWorker(ucp.WorkerConfig{})
	to, toErr := c.NewWorker(ucp.WorkerConfig{})
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	_, poolErr := rxpool.New(to, rxpool.Config{})
	ep, err := from.Connect(to.Address(), ucp.EndpointConfig{})
	if err := errors.Join(poolErr, err); err != nil {
		return err
	}
	return errors.Join(ep.Send(context.Background(), 1, make([]byte, mib)), ep.Close(), c.Close())
}

func TestDebugLogStaysOffStdout(t *testing.T) {
	t.Parallel()
	lines := func(role, transport string) int {
		out, err := tp.Command(t, role, "env", "UCX_LOG_LEVEL=debug", "UCX_TLS="+transport).Output()
		require.NoError(t, err)
		// On a busy machine UCX 1.22 also says that it has given up timing the CPU's clock.
		return strings.Count(string(out), "\n") - strings.Count(string(out), "tsc frequency measurement reached")
	}
	atLoad := lines("idle", "all") // which UCX prints before any of our code runs
	for _, transport := range []string{"sm", "tcp"} {
		require.Equal(t, atLoad, lines("talk", transport))
	}
}

func TestZeroValuesSaySo(t *testing.T) {
	t.Parallel()
	for want, err := range map[string]error{
		"NewContext": new(ucp.Context).Close(), "NewWorker": new(ucp.Worker).Close(), "Connect": new(ucp.Endpoint).Close(),
		"Listen": new(ucp.Listener).Close(), "rxpool.New": new(rxpool.Pool).Close(),
	} {
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, second(new(ucp.Context).NewWorker(ucp.WorkerConfig{})), "NewContext")
	require.ErrorContains(t, second(rxpool.New(new(ucp.Worker), rxpool.Config{})), "NewWorker")
}
