package doctor

import (
	"os"
	"strings"
)

// kernelSetting has judge interpret the file at path.
func kernelSetting(topic, path string, judge func(string) finding) finding {
	text, err := os.ReadFile(path)
	if err != nil {
		return unknown(topic, err)
	}
	f := judge(strings.TrimSpace(string(text)))
	f.topic = topic
	return f
}

func overcommit(mode string) finding {
	value := "vm.overcommit_memory = " + mode
	if mode == "2" {
		return finding{verdict: warning, value: value,
			meaning: "All that a pool reserves counts against the commit limit: use mode Probe, or lower Depth or MaxSize."}
	}
	return finding{verdict: fine, value: value, meaning: "A pool costs only the pages that messages touch."}
}

// hugePages takes the kernel's list, such as "always [madvise] never".
func hugePages(choices string) finding {
	_, chosen, _ := strings.Cut(choices, "[")
	chosen, _, _ = strings.Cut(chosen, "]")
	value := "transparent_hugepage = " + chosen
	if chosen == "never" {
		return finding{verdict: warning, value: value,
			meaning: "Messages over 2 MiB take more page faults in a fresh buffer: madvise is faster."}
	}
	return finding{verdict: fine, value: value, meaning: "Buffers use huge pages past their first 2 MiB, so small messages stay small."}
}
