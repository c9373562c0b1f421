package tuning

import (
	"slices"
	"strings"
)

// These are the beginnings of UCX's names for transports. With them, a mistyped name can be told
// from one that this host lacks, even in a build without UCX.
var (
	rdmaFamilies  = strings.Fields("ib rc dc ud srd gga ugni")
	otherFamilies = strings.Fields("all tcp self sm shm mm posix sysv xpmem cma knem cuda gdr rocm ze")
)

// Transports is a list of them, as UCX_TLS takes it.
type Transports struct {
	Denies bool // it names those to leave out
	Names  []string
}

// ReadTransports takes the list as people type it. An empty one means all.
func ReadTransports(list string) Transports {
	list, denies := strings.CutPrefix(strings.ToLower(Unquote(list)), "^")
	t := Transports{denies, Names(list)}
	if len(t.Names) == 0 {
		return Transports{Names: []string{"all"}}
	}
	return t
}

func (t Transports) String() string {
	if t.Denies {
		return "^" + strings.Join(t.Names, ",")
	}
	return strings.Join(t.Names, ",")
}

// Family gives rc for names such as rc, rc_verbs and \rc_mlx5:aux.
func Family(name string) string {
	name = strings.TrimPrefix(name, `\`)
	return name[:strings.IndexAny(name+":", "_:")]
}

// IsRDMA reports whether a transport needs such a device.
func IsRDMA(name string) bool { return slices.Contains(rdmaFamilies, Family(name)) }

// Mistyped gives a name that no UCX has, or "".
func (t Transports) Mistyped() string {
	for _, name := range t.Names {
		if !IsRDMA(name) && !slices.Contains(otherFamilies, Family(name)) {
			return name
		}
	}
	return ""
}

func (t Transports) has(name string) bool { return slices.Contains(t.Names, name) }

// AllowsTCP reports whether the list leaves that transport.
func (t Transports) AllowsTCP() bool {
	return t.Denies != (t.has("tcp") || t.has(`\tcp`) || t.has("all"))
}

// AllowsRDMA reports whether the list may leave such a transport.
func (t Transports) AllowsRDMA() bool {
	if t.Denies {
		return !t.has("ib")
	}
	return t.has("all") || slices.ContainsFunc(t.Names, IsRDMA)
}

// WithoutPosix leaves that transport out, unless the list asks for it by its own name.
func (t Transports) WithoutPosix() Transports {
	switch {
	case t.has("posix"):
		return t
	case t.Denies:
		return Transports{true, append(slices.Clip(t.Names), "posix")}
	case t.has("all"):
		return Transports{true, []string{"posix"}}
	}
	var names []string
	for _, name := range t.Names {
		if name == "sm" || name == "shm" || name == "mm" {
			name = "sysv"
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return Transports{Names: names}
}
