package options

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// perftestHints answers the letters of ucx_perftest that are spelt otherwise here.
var perftestHints = map[string]string{
	"x": "use --transport",
	"d": "set UCX_NET_DEVICES",
	"l": "run rxbench without a host",
	"e": "leave it out, as failure detection is always on",
	"R": "leave it out, as p50, p99 and p99.9 are always reported",
}

// checkDashes catches -sizes, which pflag would take for -s izes.
func checkDashes(flags *pflag.FlagSet, args []string) error {
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(name, "-"); ok && flags.Lookup(name) != nil {
			return fmt.Errorf("-%s needs two dashes; write --%s", name, strings.ToLower(name))
		}
	}
	return nil
}

// withHint rewords an error of pflag so that it names the fix.
func withHint(flags *pflag.FlagSet, err error) error {
	var (
		unknown *pflag.NotExistError
		bare    *pflag.ValueRequiredError
		invalid *pflag.InvalidValueError
	)
	switch {
	case errors.As(err, &unknown):
		name := unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			return fmt.Errorf("unknown flag -%s; %s", name, letterHint(flags, name))
		}
		return fmt.Errorf("unknown flag --%s; %s", name, nameHint(flags, strings.ToLower(name)))
	case errors.As(err, &bare):
		_, usage := pflag.UnquoteUsage(bare.GetFlag())
		return fmt.Errorf("%s needs a value: %s", spelling(bare.GetFlag()), usage)
	case errors.As(err, &invalid): // only switches can refuse a value
		return fmt.Errorf("--%[1]s takes no value; write --%[1]s alone", invalid.GetFlag().Name)
	}
	return fmt.Errorf("%w; %s", err, seeHelp(flags))
}

func seeHelp(flags *pflag.FlagSet) string { return flags.Name() + " --help lists the flags" }

func letterHint(flags *pflag.FlagSet, letter string) string {
	if hint, ok := perftestHints[letter]; ok {
		return hint
	}
	for _, other := range []string{strings.ToLower(letter), strings.ToUpper(letter)} {
		if len(other) == 1 && flags.ShorthandLookup(other) != nil {
			return "did you mean -" + other + "?"
		}
	}
	return seeHelp(flags)
}

// nameHint offers the flag that begins most like name.
func nameHint(flags *pflag.FlagSet, name string) string {
	hint, best := seeHelp(flags), 2
	flags.VisitAll(func(f *pflag.Flag) {
		n := 0
		for n < min(len(name), len(f.Name)) && name[n] == f.Name[n] {
			n++
		}
		if n > best && !f.Hidden {
			hint, best = "did you mean --"+f.Name+"?", n
		}
	})
	return hint
}

var wordHints = map[string]string{
	compareWord: "rxbench compare, and then the flags", doctorWord: "rxbench doctor alone",
	"server": "--server", "help": "--help", "version": "--version",
}

// checkWords catches arguments that would be taken for a host and are not one.
func checkWords(flags *pflag.FlagSet) error {
	for _, word := range flags.Args() {
		piece, _, _ := strings.Cut(word, ",")
		piece, _, _ = strings.Cut(piece, "..")
		if piece == "" || unitSyntax.MatchString(word) || sizeSyntax.MatchString(strings.ToLower(piece)) {
			return fmt.Errorf("%q is not a host; write each value after its flag without spaces, like --sizes 8,4KiB", word)
		}
		if fix, ok := wordHints[strings.ToLower(word)]; ok {
			return fmt.Errorf("%q is not a host; write %s", word, fix)
		}
	}
	if flags.NArg() > 1 {
		return fmt.Errorf("%q are several hosts; name at most one", flags.Args())
	}
	return nil
}
