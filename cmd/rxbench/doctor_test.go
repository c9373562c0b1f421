package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// startAfter runs a shell's setup and then rxbench, with mounts of their own.
func startAfter(t *testing.T, setup, line string) *process {
	t.Helper()
	return prepare(t, line).behind("unshare", "-Urm", "sh", "-c", setup+` && exec "$0" "$@"`).start()
}

func TestDoctorReportsThisMachine(t *testing.T) {
	t.Parallel()
	p := start(t, "Doctor").exits(0)
	for _, line := range []string{
		`ok +UCX +` + ucp.Version(),
		`\w+ +fixes +(signals, close-on-exec, accept, closed-listener.*|none)`,
		`ok +shared memory +.*posix/memory.*`,
		`ok +TCP +tcp/lo`,
		`ok +RDMA +none`,
		`\w+ +/dev/shm +(.+ free of .+|unlimited)`,
		`ok +locked memory +.+`,
		`ok +address space +.+`,
		`\w+ +overcommit +vm.overcommit_memory = [012]`,
		`\w+ +huge pages +.+`,
	} {
		assert.Regexp(t, `(?m)^`+line+`\n +\S`, p.stdout.String())
	}
	assert.Empty(t, p.stderr.String())
}

func TestDoctorSeesWhatIsTakenAway(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setup, want string
		status      int
	}{
		{"mount -t tmpfs -o size=12m none /dev/shm", `warn +/dev/shm +12 MiB free of 12 MiB\n.* 2 workers.*--shm-size`, 0},
		{"mount -t tmpfs -o size=1g none /dev/shm", `ok +/dev/shm +1.0 GiB free`, 0},
		{"ulimit -l 32", `locked memory +32 KiB\n.*ulimit -l`, 0},
		{"export UCXRX_FIXES=n", `warn +fixes +none`, 0},
		{"export UCX_TLS=tcp", `warn +shared memory +none\n.*UCX_TLS`, 0},
		{"export UCX_TLS=sm", `warn +TCP +none`, 0},
		{"export UCX_TLS=rc", `(?s)FAIL +UCX.*overcommit`, exitFailed},
	} {
		t.Run(c.setup, func(t *testing.T) {
			t.Parallel()
			assert.Regexp(t, c.want, startAfter(t, c.setup, "doctor").exits(c.status).stdout.String())
		})
	}
}

func TestDoctorWarnsOfTooLittleAddressSpace(t *testing.T) {
	t.Parallel()
	if tp.Sanitized() {
		t.Skip("sanitizers reserve terabytes, and cannot start under ulimit -v; the plain run covers this")
	}
	// Each of glibc's arenas takes 64 MiB, and their number depends on the CPUs.
	const setup = "export MALLOC_ARENA_MAX=1 GOMAXPROCS=2; ulimit -v "
	assert.Regexp(t, `warn +address space +2.5 GiB\n.*mode Probe`, startAfter(t, setup+"2621440", "doctor").exits(0).stdout.String())
	assert.Regexp(t, `ok +address space +8.0 GiB`, startAfter(t, setup+"8388608", "doctor").exits(0).stdout.String())
}

func TestDoctorsCommandLine(t *testing.T) {
	t.Parallel()
	assert.Contains(t, start(t, "-h").exits(0).stdout.String(), "rxbench doctor")
	assert.Contains(t, start(t, "doctor --help").exits(0).stdout.String(), "takes no flags")
	assert.Contains(t, start(t, "doctor --json").exits(exitUsage).stderr.String(), `leave out "--json"`)
	assert.Contains(t, start(t, "--json doctor").exits(exitUsage).stderr.String(), "write rxbench doctor")
}
