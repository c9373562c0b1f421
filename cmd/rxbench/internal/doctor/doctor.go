// Package doctor reports what this machine offers a pool. It makes no worker,
// so it neither listens nor connects.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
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
	var survey engine.Survey
	if err == nil {
		survey = (*engine.Context)(c).Survey()
		err = c.Close()
	}
	if err != nil {
		return append([]finding{{failure, "UCX", ucp.Version(), "It cannot start, so no pool can."}}, fixes()...), false, err
	}
	version := finding{fine, "UCX", ucp.Version(), "Peers that connect by worker address need the same version."}
	families, rdma := transports(survey)
	for _, text := range survey.Warnings {
		families = append(families, finding{warning, "at start", text, "Programs go on, and log this through ucp.SetLogger."})
	}
	return slices.Concat([]finding{version}, fixes(), families), rdma, nil
}

func fixes() (findings []finding) {
	outcome, err := ucx.Start()
	switch {
	case err != nil:
		return []finding{unknown("fixes", err)}
	case !ucxfix.Enabled():
		return []finding{{warning, "fixes", "none", "They are turned off: TCP ports are open to all, and a peer that goes at " +
			"the wrong moment can block a worker or abort the process."}}
	}
	findings = append(findings, finding{fine, "fixes", names(outcome.InForce),
		"These work-arounds inside UCX have taken hold; UCXRX_FIXES=n turns them off."})
	if len(outcome.Failed) > 0 {
		findings = append(findings, finding{warning, "missing fixes", names(outcome.Failed),
			"These found nothing to patch: link UCX as shared libraries that were built without -Bsymbolic-functions."})
	}
	return findings
}

func names(fixes []ucxfix.Fix) string {
	var list []string
	for _, fix := range fixes {
		list = append(list, string(fix))
	}
	return strings.Join(list, ", ")
}
