package config

import (
	"net/netip"
	"slices"
	"strings"
)

// openHealthSince is the first minor in which anonymous access can be limited to some paths without a feature gate.
const openHealthSince = 32

func (r *reader) checkVirtualIP(at place, c *Cluster) {
	if c.APIVirtualIP = strings.TrimSpace(c.APIVirtualIP); c.APIVirtualIP == "" {
		return
	}
	ip, err := netip.ParseAddr(c.APIVirtualIP)
	isOwn := func(n Node) bool { return n.Address == c.APIVirtualIP || n.InternalAddress == c.APIVirtualIP }
	switch {
	case err != nil:
		r.fail(at, "%s is not a bare IP address such as 10.0.0.100; a name for it goes in api_endpoint",
			quote(c.APIVirtualIP))
	case !ip.Is4():
		r.fail(at, "must be an IPv4 address; for IPv6, use a load balancer and api_endpoint")
	case !ip.IsGlobalUnicast():
		r.fail(at, "%s cannot be a host's address; choose a free one on the control plane hosts' network", ip)
	case slices.ContainsFunc(c.Nodes, isOwn):
		r.fail(at, "%s is a node's own address; choose a free one on the same network", ip)
	}
}

func (r *reader) checkOpenHealth(root place, c *Cluster) {
	if !c.Services.KubeAPI.OpenHealthChecks {
		return
	}
	api := flagsOf(root.key("services"), c, "kube-api")
	for _, use := range api.named("oidc-*", "authentication-config", "anonymous-auth") {
		r.fail(use.at, "does not go with open_health_checks, which gives the API server an authentication-config; "+
			"keep one. An authentication-config of your own can do both: see docs/api-address.md")
	}
	if c.Authorization.Mode == AuthorizationNone {
		r.fail(root.at("services.kube-api.open_health_checks"),
			"the API server takes no anonymous request under `authorization.mode: none`; use rbac")
	}
}

func (r *reader) checkResolvedAPIAddress(root place, c *Cluster) {
	ip, _ := netip.ParseAddr(c.APIVirtualIP)
	ranges := slices.Concat(
		parseRanges(c.Services.KubeController.ClusterCIDR), parseRanges(c.Services.KubeAPI.ServiceClusterIPRange))
	if inside, ok := rangeWith(ranges, ip); ok {
		r.fail(root.key("api_virtual_ip"), "%s is in %s, which is for pods or Services; "+
			"choose a free address on the control plane hosts' network", ip, inside)
	}
	if c.Services.KubeAPI.OpenHealthChecks && c.Version().Minor < openHealthSince {
		r.fail(root.at("services.kube-api.open_health_checks"), "needs Kubernetes 1.%d or later; "+
			"until then, have the load balancer check TCP port 6443", openHealthSince)
	}
}
