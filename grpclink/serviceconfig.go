package grpclink

import (
	"cmp"
	"encoding/json"
	"strings"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"
)

// A service config names the balancer. So each one, the program's or a resolver's, is
// rewritten to name ours, with the one that it asked for as the child.

// balancerConfig is our balancer's part of a service config.
type balancerConfig struct {
	serviceconfig.LoadBalancingConfig `json:"-"`

	Child       string
	ChildConfig json.RawMessage
	// HTTP2Only says that the config needs more of each call than the fast path can give it.
	HTTP2Only bool

	parsed serviceconfig.LoadBalancingConfig // ChildConfig
}

// withOurBalancer leaves a faulty config as it is, for grpc-go to report.
func withOurBalancer(text string) string {
	var all map[string]json.RawMessage
	var known serviceConfig
	if json.Unmarshal([]byte(text), &all) != nil || json.Unmarshal([]byte(text), &known) != nil {
		return text
	}
	ours := known.child()
	if ours == nil {
		return text
	}
	ours.HTTP2Only = known.RetryThrottling != nil || // counts the calls that succeed
		ours.Child == "weighted_round_robin" || // needs their load reports, which only grpc-go can read
		strings.HasPrefix(ours.Child, "xds_") // has its resolver route and filter them
	rewritten := map[string]json.RawMessage{}
	for key, value := range all {
		if !strings.EqualFold(key, balancersKey) { // as encoding/json compares
			rewritten[key] = value
		}
	}
	rewritten[balancersKey], _ = json.Marshal([]map[string]*balancerConfig{{balancerName: ours}}) // all of it has been JSON
	result, _ := json.Marshal(rewritten)
	return string(result)
}

const balancersKey = "loadBalancingConfig"

// serviceConfig is the fields that concern us.
type serviceConfig struct {
	LoadBalancingConfig []map[string]json.RawMessage
	LoadBalancingPolicy string
	RetryThrottling     *json.RawMessage
}

// child is the balancer that grpc-go would choose, or nil.
func (c *serviceConfig) child() *balancerConfig {
	if c.LoadBalancingConfig == nil {
		builder := cmp.Or(balancer.Get(c.LoadBalancingPolicy), balancer.Get(pickfirst.Name))
		return &balancerConfig{Child: builder.Name(), ChildConfig: json.RawMessage("{}")}
	}
	for _, entry := range c.LoadBalancingConfig {
		if len(entry) != 1 {
			return nil
		}
		for name, config := range entry {
			if builder := balancer.Get(name); builder != nil {
				return &balancerConfig{Child: builder.Name(), ChildConfig: config}
			}
		}
	}
	return nil
}

// withRewriting gives a builder whose resolvers' service configs pass through withOurBalancer.
func withRewriting(builder resolver.Builder) resolver.Builder {
	if overrider, ok := builder.(resolver.AuthorityOverrider); ok {
		return struct {
			rewritingBuilder
			resolver.AuthorityOverrider
		}{rewritingBuilder{builder}, overrider}
	}
	return rewritingBuilder{builder}
}

type rewritingBuilder struct{ resolver.Builder }

func (b rewritingBuilder) Build(target resolver.Target, cc resolver.ClientConn, options resolver.BuildOptions) (resolver.Resolver, error) {
	return b.Builder.Build(target, rewritingParser{cc}, options)
}

type rewritingParser struct{ resolver.ClientConn }

func (p rewritingParser) ParseServiceConfig(text string) *serviceconfig.ParseResult {
	return p.ClientConn.ParseServiceConfig(withOurBalancer(text))
}
