package host

import (
	"os"
	"path/filepath"
	"strings"
)

// Card is a port of an RDMA device.
type Card struct {
	Name string // as UCX has it, such as mlx5_0:1
	// Unusable says why no worker can use it, or is empty.
	Unusable string
}

// Cards lists those that the kernel shows.
func Cards() (cards []Card) {
	ports, _ := filepath.Glob("/sys/class/infiniband/*/ports/*") // the pattern is valid
	for _, port := range ports {
		device := filepath.Dir(filepath.Dir(port))
		cards = append(cards, Card{filepath.Base(device) + ":" + filepath.Base(port), whyUnusable(device, port)})
	}
	return cards
}

func whyUnusable(device, port string) string {
	driver, _ := os.Readlink(device + "/device/driver") // a software device has none
	nodes, _ := filepath.Glob("/dev/infiniband/uverbs*")
	switch {
	case filepath.Base(driver) == "efa":
		return "UCX's transports for EFA cannot wake a sleeping worker, which ucxrx needs"
	case fileHas(device+"/node_type", "RNIC"):
		return "UCX has no transport for iWARP"
	case !fileHas(port+"/state", "ACTIVE"):
		return "its port is not active"
	case len(nodes) == 0:
		return "/dev/infiniband is missing: load ib_uverbs, and give a container --device /dev/infiniband"
	}
	return ""
}

func fileHas(path, word string) bool {
	text, _ := os.ReadFile(path) // a file that is missing has no word
	return strings.Contains(string(text), word)
}
