package ucp

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ucxrx/ucxrx/internal/tuning"
)

// Config sets up a Context.
type Config struct {
	// Transports are UCX's names, such as "sm", "tcp" or "rc". Empty means
	// UCX_TLS, or else all. Naming one that is missing is an error.
	Transports []string
	// Devices are network devices, such as "lo" or "mlx5_0:1". Empty means
	// UCX_NET_DEVICES, or else all.
	Devices []string
	// Settings are UCX's, as "ucx_info -c" lists them, with or without "UCX_".
	// They beat the environment, which beats this package's defaults.
	Settings map[string]string
}

// FastTCP returns Settings that speed up large messages over TCP, by larger
// segments. Both ends must use them, which is why they are not the default.
func FastTCP() map[string]string {
	return map[string]string{"TCP_TX_SEG_SIZE": "256k", "TCP_RX_SEG_SIZE": "256k", "RNDV_THRESH": "256k"}
}

func defaults() map[string]string {
	settings := maps.Clone(tuning.Defaults)
	if cVersion().Minor == 13 {
		// It aborts when handling one socket's event closes another socket of the same poll.
		settings["TCP_MAX_POLL"] = "1"
	}
	return settings
}

// resolve checks the config and returns it as settings.c's list.
func (cfg Config) resolve() (string, error) {
	chosen := make(map[string]string)
	for name, value := range cfg.Settings {
		name = strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(name)), "UCX_")
		value = strings.TrimSpace(value)
		if other, twice := chosen[name]; twice && other != value {
			return "", fmt.Errorf("ucp: Settings has %s twice, with different values: keep one", name)
		}
		chosen[name] = value
	}
	if len(cfg.Transports) > 0 {
		chosen["TLS"] = strings.ToLower(joinNames(cfg.Transports))
	}
	if len(cfg.Devices) > 0 {
		chosen["NET_DEVICES"] = joinNames(cfg.Devices)
	}
	for name, value := range defaults() {
		if chosen[name] == "" && os.Getenv("UCX_"+name) == "" {
			chosen[name] = value
		}
	}

	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		value := chosen[name]
		if strings.ContainsRune(name+value, 0) {
			return "", fmt.Errorf("ucp: setting %q contains a NUL byte: remove it", name)
		}
		text, s := cSettingCheck(name, value)
		switch s {
		case statusOK:
			list.WriteString(text + "\x00" + value + "\x00")
		case statusNoElem:
			return "", fmt.Errorf("ucp: UCX %s has no setting %q: \"ucx_info -c\" lists them", Version(), name)
		default:
			return "", fmt.Errorf("ucp: setting %s cannot be %q: it takes %s", name, value, text)
		}
	}
	return list.String(), nil
}

func joinNames(names []string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.Join(names, " "), ",", " ")), ",")
}

// agreedSettings must be equal at both ends. UCX does not compare them, and
// hangs or crashes when they differ. Their order is part of the address format.
var agreedSettings = [...]struct{ transport, name, field string }{
	{"tcp", "TCP_TX_SEG_SIZE", "TX_SEG_SIZE"},
	{"tcp", "TCP_RX_SEG_SIZE", "RX_SEG_SIZE"},
	{"sysv", "MM_SEG_SIZE", "MM_SEG_SIZE"},
	{"sysv", "MM_FIFO_SIZE", "MM_FIFO_SIZE"},
	{"sysv", "MM_FIFO_ELEM_SIZE", "MM_FIFO_ELEM_SIZE"},
	{"posix", "POSIX_SEG_SIZE", "MM_SEG_SIZE"},
	{"posix", "POSIX_FIFO_SIZE", "MM_FIFO_SIZE"},
	{"posix", "POSIX_FIFO_ELEM_SIZE", "MM_FIFO_ELEM_SIZE"},
}

// agreedFIFO is the index of MM_FIFO_SIZE.
const agreedFIFO = 3

// agreed holds the values of agreedSettings; 0 where the transport is missing.
type agreed [len(agreedSettings)]uint32

func readAgreed(settings string) (a agreed) {
	for i, setting := range agreedSettings {
		text, _ := cTransportSetting(setting.transport, settings, setting.field)
		digits := strings.TrimRight(text, "KMG") // UCX prints 8192 as 8K
		n, _ := strconv.ParseUint(digits, 10, 32)
		if unit := text[len(digits):]; unit != "" {
			n <<= 10 * (strings.Index("KMG", unit) + 1)
		}
		a[i] = uint32(n)
	}
	return a
}
