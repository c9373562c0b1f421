package doctor

import (
	"regexp"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// A resource is a transport on a device.
type resource struct{ transport, device string }

var resourceLine = regexp.MustCompile(`(?m)^#\s+resource \d+.* (\w+)/(\S+)$`)

// resources are those that UCX_TLS and UCX_NET_DEVICES allow.
func resources() (found []resource, _ error) {
	text, err := describeContext()
	for _, match := range resourceLine.FindAllStringSubmatch(text, -1) {
		found = append(found, resource{match[1], match[2]})
	}
	return found, err
}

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
func transports(found []resource) (findings []finding, rdma bool) {
	for _, family := range families {
		var names []string
		for _, r := range found {
			if family.kind.Verify([]string{r.transport}) == nil {
				names = append(names, r.transport+"/"+r.device)
			}
		}
		f := finding{family.ifMissing, family.topic, "none", family.without}
		if len(names) > 0 {
			f = finding{fine, family.topic, strings.Join(names, ", "), family.with}
			rdma = rdma || family.kind == harness.RDMA
		}
		findings = append(findings, f)
	}
	return findings, rdma
}
