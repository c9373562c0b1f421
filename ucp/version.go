package ucp

import "fmt"

type version struct{ Major, Minor, Patch uint8 }

func (v version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Version is the version of the UCX library that is loaded, such as "1.13.1".
func Version() string { return cVersion().String() }

// checkVersion refuses a library older than the headers, which the loader
// accepts in silence because the file has the same name.
func checkVersion() error {
	if v := cVersion(); v.Major != builtMajor || v.Minor < builtMinor {
		return fmt.Errorf("ucp: built against UCX %d.%d, but UCX %v is loaded: "+
			"point LD_LIBRARY_PATH at the newer one, or rebuild", builtMajor, builtMinor, v)
	}
	return nil
}
