package ucp_test

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() { roles["importer"] = reportReboundImports }

// reportReboundImports says whether there are any, before and after NewContext.
func reportReboundImports() error {
	before, beforeErr := reboundImports()
	c, err := ucp.NewContext(ucp.Config{})
	if err != nil {
		return err
	}
	after, afterErr := reboundImports()
	fmt.Print(before > 0, after > 0)
	return errors.Join(beforeErr, afterErr, c.Close())
}

type mapping struct {
	from, to, offset uint64
	mode, path       string
}

// reboundImports counts the slots in UCX's libraries that lead into this program's code.
func reboundImports() (count int, err error) {
	self, selfErr := os.Executable()
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	memory, memoryErr := os.Open("/proc/self/mem")
	if err := errors.Join(selfErr, mapsErr, memoryErr); err != nil {
		return 0, err
	}
	defer memory.Close()
	var code mapping
	var slots []uint64
	for line := range strings.Lines(string(maps)) {
		var m mapping
		_, _ = fmt.Sscanf(line, "%x-%x %s %x %s %s %s", &m.from, &m.to, &m.mode, &m.offset, new(string), new(string), &m.path)
		switch {
		case m.path == self && m.mode == "r-xp":
			code = m
		case m.offset == 0 && strings.Contains(m.path, "/libuc"):
			more, err := importSlots(memory, m)
			if err != nil {
				return 0, err
			}
			slots = append(slots, more...)
		}
	}
	for _, target := range slots {
		if code.from <= target && target < code.to {
			count++
		}
	}
	return count, nil
}

func importSlots(memory *os.File, library mapping) (slots []uint64, err error) {
	file, err := elf.Open(library.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, section := range file.Sections {
		if !strings.HasPrefix(section.Name, ".got") {
			continue
		}
		table := make([]byte, section.Size)
		if _, err := memory.ReadAt(table, int64(library.from+section.Addr)); err != nil {
			return nil, err
		}
		for ; len(table) >= 8; table = table[8:] {
			slots = append(slots, binary.NativeEndian.Uint64(table))
		}
	}
	return slots, nil
}

func TestUCXsImportsChangeOnlyAtNewContextAndIfWanted(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.CloseOnExec)
	if tp.Sanitized() {
		t.Skip("a sanitizer's own wrappers are in this program; the plain run covers this")
	}
	for want, values := range map[string][]string{
		"false true":  {"", "Yes"},
		"false false": {"n", " No\r", "0"},
		`ucp: UCXRX_FIXES is "never": use y or n`: {"never"},
	} {
		for _, value := range values {
			out, _ := tp.Command(t, "importer", "env", "UCXRX_FIXES="+value).CombinedOutput()
			require.Equal(t, want, strings.TrimSpace(string(out)), value)
		}
	}
}
