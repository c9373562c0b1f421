package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/ucp"
)

func askPkgConfig(t *testing.T, question ...string) string {
	out, err := exec.Command("pkg-config", append(question, "ucx")...).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(out))
}

func TestDoctorFindsEveryFixInForce(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Guard)
	report := start(t, "doctor").exits(0).stdout.String()
	require.Regexp(t, `ok +fixes +signals, .*private-segments, .*guard, backlog, fifo-repair, cut-off, keepalive`, report)
	require.NotContains(t, report, "missing fixes")
}

func TestDoctorWithAStaticUCX(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Guard)
	if _, err := os.Stat(filepath.Join(askPkgConfig(t, "--variable=libdir"), "libucp.a")); err != nil {
		t.Skip("this UCX has no static libraries; Debian's has")
	}
	libraries := askPkgConfig(t, "--static", "--libs")
	if strings.HasPrefix(ucp.Version(), "1.13.") {
		libraries += " -lnuma" // which its list leaves out
	}
	program := filepath.Join(t.TempDir(), "rxbench")
	out, err := exec.Command("go", "build", "-o", program, "-ldflags=-extldflags '-static "+libraries+"'", ".").CombinedOutput()
	require.NoError(t, err, "%s", out)
	doctor := func(transports string) (string, error) {
		out, err := exec.CommandContext(tp.Context(t), "env", "UCX_NET_DEVICES=lo", "UCX_TLS="+transports, program, "doctor").CombinedOutput()
		require.Regexp(t, `ok +fixes +heap, backlog\n.*\nwarn +missing fixes +signals, close-on-exec, accept, .*devices, lanes, guard, fifo-repair, cut-off, keepalive`, string(out))
		return string(out), err
	}
	report, err := doctor("all")
	require.Error(t, err)
	require.Regexp(t, "TCP is refused.*NativePeers", report)
	_, err = doctor("sm")
	require.NoError(t, err)
}

// bindWithin copies a library as -Bsymbolic-functions would have linked it: no call of one of its
// own functions names a symbol. Only with LD_BIND_NOW does the loader take such a table.
func bindWithin(t *testing.T, from, to string) {
	image, err := os.ReadFile(from)
	require.NoError(t, err)
	file, err := elf.NewFile(bytes.NewReader(image))
	require.NoError(t, err)
	symbols, err := file.DynamicSymbols()
	require.NoError(t, err)
	for _, section := range file.Sections {
		if section.Type != elf.SHT_RELA { //nolint:misspell // ELF's name for relocations
			continue
		}
		for at := section.Offset; at < section.Offset+section.Size; at += section.Entsize {
			var r elf.Rela64
			_, err := binary.Decode(image[at:], file.ByteOrder, &r)
			require.NoError(t, err)
			index := elf.R_SYM64(r.Info)
			if index == 0 || symbols[index-1].Section == elf.SHN_UNDEF || elf.ST_TYPE(symbols[index-1].Info) != elf.STT_FUNC {
				continue
			}
			r.Info, r.Addend = uint64(elf.R_X86_64_RELATIVE), r.Addend+int64(symbols[index-1].Value)
			_, err = binary.Encode(image[at:], file.ByteOrder, r)
			require.NoError(t, err)
		}
	}
	require.NoError(t, os.WriteFile(to, image, 0o700))
}

func TestDoctorWithSymbolicFunctions(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Guard)
	if runtime.GOARCH != "amd64" {
		t.Skip("it rewrites x86-64 relocations")
	}
	installed, copies := askPkgConfig(t, "--variable=libdir"), t.TempDir()
	for _, name := range []string{"libucp.so.0", "libuct.so.0", "libucs.so.0"} {
		bindWithin(t, filepath.Join(installed, name), filepath.Join(copies, name))
	}
	run := func(line string) string {
		return prepare(t, line).behind("env", "LD_BIND_NOW=1", "LD_LIBRARY_PATH="+copies+":"+installed).start().exits(0).stdout.String()
	}
	require.Regexp(t, `ok +fixes +signals, .*guard, backlog, fifo-repair, cut-off, process-ids(, queue-pairs)?(, stale-key)?\n.*\nwarn +missing fixes +keepalive, transfers`, run("doctor"))
	require.Contains(t, run("--transport tcp --validate --sizes 8,1M -n 2 -w 1"), "tag_lat over", "the guard lets its peer in")
}
