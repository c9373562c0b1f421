package doctor

import (
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/internal/engine"
)

var families = []struct {
	kind                 harness.Transport
	topic, with, without string
	ifMissing            verdict
}{
	{
		harness.SHM, "shared memory",
		"Senders on this machine take the fastest path.",
		"Senders on this machine take a slower path: check UCX_TLS.", warning,
	}, {
		harness.TCP, "TCP",
		"Senders that can reach these devices need no RDMA.",
		"Senders on other machines need RDMA: check UCX_TLS and UCX_NET_DEVICES.", warning,
	}, {
		harness.RDMA, "RDMA",
		"Senders on the same fabric bypass the kernel.",
		"Senders on other machines need TCP. If there is a card, check /dev/infiniband, UCX_TLS and UCX_NET_DEVICES.", fine,
	},
}

// transports has one finding for each family.
func transports(survey engine.Survey) (findings []finding, rdma bool) {
	for _, family := range families {
		var names []string
		for _, r := range survey.Resources {
			if family.kind.Verify([]string{r.Transport}) == nil {
				names = append(names, r.Transport+"/"+r.Device)
			}
		}
		f := finding{family.ifMissing, family.topic, "none", family.without}
		if len(names) > 0 {
			f = finding{fine, family.topic, strings.Join(names, ", "), family.with}
			rdma = rdma || family.kind == harness.RDMA
		}
		if len(names) > 0 && family.kind == harness.TCP {
			findings = append(findings, tcp(f, survey)...)
		} else {
			findings = append(findings, f)
		}
	}
	return findings, rdma
}
