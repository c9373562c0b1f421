package grpclink

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/resolver"

	"github.com/ucxrx/ucxrx/link"
)

// grpcTarget spells a target for grpc-go, which lacks some of link's forms, and would take an unknown scheme for a host.
func (cfg *ClientConfig) grpcTarget(text string) (string, error) {
	text = strings.TrimSpace(text)
	scheme, ownDialer := schemeOf(text), cfg.Link.Dial != nil
	// A dialer may need the host's name, as a tls.Dialer does. Only a balancer needs its addresses.
	dialerResolves := ownDialer && scheme == "dns" && cfg.ServiceConfig == ""
	if cfg.resolver(scheme) != nil && !dialerResolves {
		return text, nil
	}
	network, addr, unread := link.ParseAddress(text)
	switch {
	case text == "":
		return "", errors.New("grpclink: the target is empty: use host:port, or any other that grpc.NewClient takes")
	case network == "unix":
		return "unix:" + addr, nil
	case ownDialer:
		return (&url.URL{Scheme: "passthrough", Path: "/" + addr}).String(), nil
	case unread != nil && strings.Contains(text, "://"):
		return "", errors.Join(errors.New("grpclink: import the target's resolver, or add it to Resolvers"), unread)
	}
	return addr, nil // grpc-go has a default for the port
}

func schemeOf(target string) string {
	if parsed, err := url.Parse(target); err == nil {
		return parsed.Scheme
	}
	return ""
}

// resolver gives nil if there is none for the scheme.
func (cfg *ClientConfig) resolver(scheme string) resolver.Builder {
	if at := slices.IndexFunc(cfg.Resolvers, func(b resolver.Builder) bool { return b.Scheme() == scheme }); at >= 0 {
		return cfg.Resolvers[at]
	}
	return resolver.Get(scheme)
}

// resolversFor has each that grpc-go may choose for the target, made to keep our balancer on top.
func (cfg *ClientConfig) resolversFor(target string) (all []resolver.Builder) {
	for _, scheme := range []string{schemeOf(target), "dns", resolver.GetDefaultScheme()} {
		if builder := cfg.resolver(scheme); builder != nil {
			all = append(all, withRewriting(builder))
		}
	}
	return all
}
