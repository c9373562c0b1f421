package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

func TestGreeterWorksBeforeAndAfterItsTwoLines(t *testing.T) {
	t.Setenv("UCX_NET_DEVICES", "lo")
	after, err := os.ReadFile("main.go")
	require.NoError(t, err)
	changed := regexp.MustCompile(`// was: (.*)\n.*`)
	require.Len(t, changed.FindAll(after, -1), 2)
	before := strings.Replace(changed.ReplaceAllString(string(after), "$1"),
		"github.com/ucxrx/ucxrx/grpclink", "google.golang.org/grpc/credentials/insecure", 1)
	require.NotContains(t, before, "grpclink")

	for name, source := range map[string]string{"grpc-go": before, "grpclink": string(after)} {
		t.Run(name, func(t *testing.T) { useGreeter(t, build(t, source)) })
	}
}

func build(t *testing.T, source string) (program string) {
	stubs, err := os.ReadFile("greeter_grpc.pb.go")
	require.NoError(t, err)
	dir := t.TempDir()
	program, mainFile, stubFile := filepath.Join(dir, "greeter"), filepath.Join(dir, "main.go"), filepath.Join(dir, "stubs.go")
	require.NoError(t, os.WriteFile(mainFile, []byte(source), 0o600))
	require.NoError(t, os.WriteFile(stubFile, stubs, 0o600))
	out, err := exec.Command("go", "build", "-ldflags=-s", "-o", program, mainFile, stubFile).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func useGreeter(t *testing.T, program string) {
	server := exec.CommandContext(tp.Context(t), program, "serve", "127.0.0.1:0")
	log, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	line, err := bufio.NewReader(log).ReadString('\n')
	require.NoError(t, err)
	_, addr, _ := strings.Cut(strings.TrimSpace(line), "serving at ")

	out, err := exec.CommandContext(tp.Context(t), program, "greet", addr, "Europe", "Asia", "Africa").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "Hello, Europe\nHello, Asia\nHello, Africa\n", string(out))
	out, err = exec.CommandContext(tp.Context(t), program, "greet", addr, "Europe", "").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "code = InvalidArgument desc = the name is empty")

	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	require.NoError(t, server.Wait())
}
