package main

import (
	"slices"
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
		`ok +device +lo 127.0.0.1/8`,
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

func TestDoctorShowsTheDevicesAndWhy(t *testing.T) {
	t.Parallel()
	hosts := tp.Hosts(t)
	h := hosts[0]
	h.Run(t, "ip route add default via "+hosts[1].IP+"; ip link add down0 type veth peer name down1")
	tp.Cable(t, tp.Port{Host: h, Device: "eth1", IP: "10.1.0.1"}, tp.Port{Host: hosts[1], Device: "eth1", IP: "10.1.0.2"})
	doctor := func(variables ...string) string {
		return prepare(t, "doctor").behind(slices.Concat(h.Enter(), []string{"env"}, variables)...).start().exits(0).stdout.String()
	}
	report := doctor()
	assert.Regexp(t, `ok +TCP +tcp/eth0, tcp/eth1, tcp/lo\n`, report)
	assert.Regexp(t, `device +eth0 192.0.2.1/24\n +Used: it has the default route`, report)
	assert.Regexp(t, `device +down0\n +Not used: it is down`, report)

	report = doctor("UCX_NET_DEVICES=eth1, eth9")
	assert.Regexp(t, `device +eth1 10.1.0.1/24\n +Used: UCX_NET_DEVICES names it`, report)
	assert.Regexp(t, `device +eth0\n +Not used: UCX_NET_DEVICES leaves it out`, report)
	assert.Regexp(t, `warn +at start +UCX_NET_DEVICES names eth9`, report)
}

// The cards are only their entries in /sys, so UCX finds no transport on any.
func TestDoctorSaysWhyAnRDMADeviceIsNotUsed(t *testing.T) {
	t.Parallel()
	h := tp.FirstHost(t)
	h.Run(t, `mount -t tmpfs none /sys/class; mkdir /sys/class/net; ln -s ../../devices/virtual/net/lo /sys/class/net
		mount -t tmpfs none /dev; mkdir /dev/shm /dev/infiniband; touch /dev/null /dev/infiniband/uverbs0
		card() { mkdir -p /sys/class/infiniband/$1/ports/1 /sys/class/infiniband/$1/device; cd /sys/class/infiniband/$1
			ln -s ../drivers/$2 device/driver; echo "$3" >node_type; echo "$4" >ports/1/state; }
		card rdmap0s6 efa "7: unspecified" "4: ACTIVE"
		card cxgb4_0 cxgb4 "4: RNIC" "4: ACTIVE"
		card mlx5_0 mlx5_core "1: CA" "1: DOWN"
		card mlx5_1 mlx5_core "1: CA" "4: ACTIVE"`)
	doctor := func(variables ...string) string {
		return prepare(t, "doctor").behind(slices.Concat(h.Enter(), []string{"env"}, variables)...).start().exits(0).stdout.String()
	}
	report := doctor()
	for card, why := range map[string]string{"rdmap0s6": "EFA cannot wake", "cxgb4_0": "iWARP", "mlx5_0": "not active", "mlx5_1": "libibverbs"} {
		assert.Regexp(t, `warn +at start +the RDMA device `+card+`:1 will not be used, since .*`+why, report)
	}
	assert.NotContains(t, doctor("UCX_TLS=sm,tcp"), "will not be used", "the user has left them out")
	h.Run(t, "rm /dev/infiniband/uverbs0")
	assert.Contains(t, doctor(), "mlx5_1:1 will not be used, since /dev/infiniband is missing")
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
