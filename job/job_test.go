package job

import (
	"bufio"
	"context"
	"math"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

func second[T any](_ T, err error) error { return err }

// script is a launcher that says what a test tells it to, for the faults that a
// real one cannot be made to show.
type script struct {
	*testing.T
	socket   net.Conn
	requests *bufio.Scanner
	heard    []string // the commands among them
}

const greetingCommands = 3

const greeting = "cmd=response_to_init pmi_version=1 rc=0\n" +
	"  vallen_max=100  cmd=maxes keylen_max=64 extra=1\r\n" +
	"cmd=my_kvsname kvsname=kvs\n"

func newScript(t *testing.T, replies string) *script {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	file := os.NewFile(uintptr(fds[0]), "launcher")
	defer file.Close()
	s := &script{T: t}
	s.socket, err = net.FileConn(file)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.socket.Close() })
	s.requests = bufio.NewScanner(s.socket)
	joined.Store(false)
	t.Setenv("PMI_FD", strconv.Itoa(fds[1]))
	t.Setenv("PMI_RANK", "0")
	t.Setenv("PMI_SIZE", " 2 ")
	s.say(replies)
	return s
}

func (s *script) say(replies string) { require.NoError(s, second(s.socket.Write([]byte(replies)))) }

func (s *script) join() *Job {
	j, err := Join(tp.Context(s))
	require.NoError(s, err)
	s.Cleanup(func() { _ = j.Abort(1) })
	return j
}

// commands are those that the launcher got, once the job is closed.
func (s *script) commands() []string {
	require.NoError(s, launcherSocket.Close()) // as the process's exit would
	s.hear(math.MaxInt)
	return s.heard[greetingCommands:]
}

func (s *script) hear(total int) {
	for len(s.heard) < total && s.requests.Scan() {
		s.heard = append(s.heard, strings.TrimPrefix(strings.Fields(s.requests.Text())[0], "cmd="))
	}
}

// expireAt makes a call whose deadline passes once the launcher has its n-th command.
func (s *script) expireAt(n int, call func(context.Context) error) error {
	ctx, expire := tp.Expiring(s)
	result := make(chan error)
	go func() { result <- call(ctx) }()
	s.hear(greetingCommands + n)
	expire()
	return <-result
}

func TestAlone(t *testing.T) {
	ctx := tp.Context(t)
	j, err := Join(ctx)
	require.NoError(t, err)
	require.Equal(t, []int{0, 1}, []int{j.Rank(), j.Size()})
	value := []byte("value")
	require.NoError(t, j.Put(ctx, "key", value))
	value[0] = 0
	require.NoError(t, j.Fence(ctx))
	got, err := j.Get(ctx, 0, "key")
	require.NoError(t, err)
	require.Equal(t, "value", string(got))

	require.ErrorContains(t, j.Put(ctx, "key", nil), "already")
	require.ErrorContains(t, j.Put(ctx, "big", make([]byte, maxValue+1)), "over the limit")
	require.ErrorContains(t, j.Put(ctx, strings.Repeat("k", maxKey+1), nil), "over the limit")
	require.ErrorIs(t, second(j.Get(ctx, 0, "other")), ErrNotFound)
	require.ErrorContains(t, second(j.Get(ctx, 1, "key")), "no rank 1")
	require.NoError(t, j.Close())
	require.NoError(t, j.Close())
	require.ErrorIs(t, j.Fence(ctx), net.ErrClosed)
}

func TestOtherLaunchersAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"SLURM_STEP_NUM_TASKS=4": "srun --mpi=pmi2", "OMPI_COMM_WORLD_SIZE=2": "-tags ucxrx_pmix", "PMIX_RANK=0": "-tags ucxrx_pmix",
		"PMI_PORT=host:1": "-pmi-port", "FLUX_JOB_SIZE=3": "pmi=simple", "SLURM_STEP_NUM_TASKS=1": "",
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			if err := second(Join(t.Context())); want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, ErrUnsupportedLauncher)
				require.ErrorContains(t, err, want)
			}
		})
	}
}

func TestJoinFailures(t *testing.T) {
	for replies, want := range map[string]error{
		"":                             context.DeadlineExceeded,
		"HTTP/1.1 400 Bad Request\r\n": ErrProtocol,
		strings.Repeat("x", maxReply):  ErrProtocol,
		"cmd=response_to_init pmi_version=2 rc=0\n":      ErrUnsupportedLauncher,
		strings.Replace(greeting, "max=100", "max=9", 1): ErrProtocol,
	} {
		s := newScript(t, replies)
		patience := time.Minute
		if replies == "" {
			patience = 20 * time.Millisecond
		}
		require.ErrorIs(t, second(Join(tp.Within(t, patience))), want)
		require.ErrorContains(t, second(Join(t.Context())), "once")
		require.NoError(t, second(s.socket.Write([]byte("\n"))), "the rank has hung up before its exit")
	}
	joined.Store(false)
	t.Setenv("PMI_FD", "999")
	require.ErrorContains(t, second(Join(t.Context())), "no connected socket")
	t.Setenv("PMI_RANK", "first")
	require.ErrorContains(t, second(Join(t.Context())), "PMI_RANK")
}

func TestConnectionSurvivesDeadlines(t *testing.T) {
	s := newScript(t, greeting)
	j, ctx := s.join(), tp.Context(t)
	require.ErrorIs(t, s.expireAt(1, func(ctx context.Context) error { return second(j.Get(ctx, 1, "slow")) }), context.DeadlineExceeded)
	s.say("cmd=get_result rc=0 value=1.1.0.c2xvdw\ncmd=get_result value=1.2.0.ZmFzdA msg=all is well\n")
	got, err := j.Get(ctx, 1, "fast")
	require.NoError(t, err)
	require.Equal(t, "fast", string(got))

	put := func(ctx context.Context) error { return j.Put(ctx, "key", make([]byte, 60)) }
	require.ErrorIs(t, s.expireAt(3, put), context.DeadlineExceeded) // in its first part
	s.say(strings.Repeat("cmd=put_result\n", 3))
	require.NoError(t, put(ctx))

	require.ErrorIs(t, s.expireAt(6, j.Fence), context.DeadlineExceeded)
	require.ErrorContains(t, j.Put(ctx, "other", nil), "call Fence again")
	s.say("cmd=barrier_out\ncmd=finalize_ack\n")
	require.NoError(t, j.Fence(ctx))
	require.NoError(t, j.Close())
	require.Equal(t, []string{"get", "get", "put", "put", "put", "barrier_in", "finalize"}, s.commands())
}

func TestConnectionFailsForGood(t *testing.T) {
	for reply, want := range map[string]error{
		"": ErrLauncherGone, "cmd=barrier_out\n": ErrProtocol, "cmd=get_result rc=no\n": ErrProtocol,
		"cmd=get_result\n": ErrProtocol, "cmd=get_result value=2.1.0.YQ\n": ErrProtocol, "cmd=get_result value=1.1.0.*\n": ErrProtocol,
	} {
		s := newScript(t, greeting+reply)
		j, ctx := s.join(), tp.Context(t)
		if reply == "" {
			require.NoError(t, s.socket.Close())
		}
		require.ErrorIs(t, second(j.Get(ctx, 1, "key")), want, reply)
		require.ErrorIs(t, j.Fence(ctx), want)
		require.ErrorIs(t, j.Close(), want)
	}
}

func FuzzReply(f *testing.F) {
	for _, line := range []string{"cmd=get_result rc=0 msg=success value=1.7.2.YQ\n", "cmd=get_result rc=-1 msg=key not found", "= =", "cmd=get_result value=..."} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		r, err := parseReply(line, "get_result")
		if err != nil {
			require.ErrorIs(t, err, ErrProtocol)
			return
		}
		for _, value := range r {
			require.False(t, strings.ContainsAny(value, " \r\n"), "a value could start a command if sent back")
		}
		if _, _, tail, err := parseHead(r["value"]); err == nil {
			require.True(t, strings.HasPrefix(r["value"], "1.") && strings.HasSuffix(r["value"], "."+tail))
		}
	})
}
