// Package doctor reports what this machine offers a pool. It makes no worker,
// so it neither listens nor connects.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/ucp"
)

type verdict string

const (
	fine    verdict = "ok"
	warning verdict = "warn" // some pools or transports will fail or be slow
	failure verdict = "FAIL" // nothing will work
)

// A finding is one fact, and what it means for a pool.
type finding struct {
	verdict        verdict
	topic          string
	value, meaning string
}

func unknown(topic string, err error) finding {
	return finding{warning, topic, "unknown", err.Error()}
}

// Report writes the findings, and fails if UCX cannot start.
func Report(w io.Writer) error {
	findings, rdma, ucxErr := examineUCX()
	findings = append(findings, sharedMemory(), lockedMemory(rdma), addressSpace(),
		kernelSetting("overcommit", "/proc/sys/vm/overcommit_memory", overcommit),
		kernelSetting("huge pages", "/sys/kernel/mm/transparent_hugepage/enabled", hugePages))

	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "%-4s  %-13s  %s\n%21s%s\n", f.verdict, f.topic, f.value, "", f.meaning)
	}
	_, err := io.WriteString(w, text.String())
	return errors.Join(ucxErr, err)
}

// examineUCX also tells whether RDMA is among the transports.
func examineUCX() (_ []finding, rdma bool, _ error) {
	// A program's own first step gives the error that the program would get.
	c, err := ucp.NewContext(ucp.Config{})
	var found []resource
	if err == nil {
		found, err = resources()
		err = errors.Join(err, c.Close())
	}
	if err != nil {
		return []finding{{failure, "UCX", ucp.Version(), "It cannot start, so no pool can."}}, false, err
	}
	version := finding{fine, "UCX", ucp.Version(), "Peers that connect by worker address need the same version."}
	families, rdma := transports(found)
	return append([]finding{version, fixes()}, families...), rdma, nil
}

func fixes() finding {
	inForce, err := ucx.Start()
	if err != nil {
		return unknown("fixes", err)
	}
	if len(inForce) == 0 {
		return finding{warning, "fixes", "none", "They are turned off, so a peer that goes at the wrong moment can abort the process."}
	}
	var names []string
	for _, fix := range inForce {
		names = append(names, string(fix))
	}
	return finding{fine, "fixes", strings.Join(names, ", "), "These work-arounds inside UCX act on the whole process; UCXRX_FIXES=n turns them off."}
}
