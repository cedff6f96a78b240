package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// parseRanges reads one CIDR, or one of each IP family. It is nil for anything else.
func parseRanges(text string) []netip.Prefix {
	var ranges []netip.Prefix
	for part := range strings.SplitSeq(text, ",") {
		p, err := netip.ParsePrefix(strings.TrimSpace(part))
		if err != nil || len(ranges) == 2 || len(ranges) == 1 && ranges[0].Addr().Is4() == p.Addr().Is4() {
			return nil
		}
		ranges = append(ranges, p.Masked())
	}
	return ranges
}

func sameRanges(a, b string) bool { return slices.Equal(parseRanges(a), parseRanges(b)) }

// dnsAddressIn gives the tenth address of the first service range, or "" if it is too small to have one.
func dnsAddressIn(serviceCIDR string) string {
	ranges := parseRanges(serviceCIDR)
	if ranges == nil {
		return ""
	}
	address := ranges[0].Addr()
	for range 10 {
		address = address.Next()
	}
	if !ranges[0].Contains(address) {
		return ""
	}
	return address.String()
}

func (r *reader) checkRanges(root place, c *Cluster) {
	podsAt, servicesAt := root.at(podsKey), root.at(servicesKey)
	api, controller := &c.Services.KubeAPI, &c.Services.KubeController
	pods := r.checkRange(podsAt, &controller.ClusterCIDR, defaultClusterCIDR)
	services := r.checkRange(servicesAt, &api.ServiceClusterIPRange, defaultServiceCIDR)
	copyAt := root.at("services.kube-controller.service_cluster_ip_range")
	copied := r.checkRange(copyAt, &controller.ServiceClusterIPRange, "")
	if copied != nil && services != nil && !slices.Equal(copied, services) {
		r.warn(copyAt, "differs from kube-api's service_cluster_ip_range, which is the one that is used")
	}
	if api.ServiceClusterIPRange != "" && services != nil && dnsAddressIn(api.ServiceClusterIPRange) == "" {
		r.fail(servicesAt, "is too small; give it at least 16 addresses")
	}
	checkOverlap(root, pods, services, r.warn)
	if pods != nil && services != nil && len(pods) != len(services) {
		r.warn(eitherRange(root),
			"only one of the pod and service ranges is dual stack; give both an IPv4 and an IPv6 range")
	}
	if len(pods) == 2 && PluginNamed(c.Network.Plugin).SingleStack {
		r.fail(podsAt, "%s has no dual stack; use calico or flannel", c.Network.Plugin)
	}
	r.checkDNSAddress(root.at("services.kubelet.cluster_dns_server"), c)
	checkDNSInRange(root, c, services, r.warn)
}

// checkFlannelInterface takes a resolved cluster.
// In dual stack, flannel finds an interface only by its name or IPv4 address.
func (r *reader) checkFlannelInterface(root place, c *Cluster) {
	dualStack := len(parseRanges(c.Services.KubeController.ClusterCIDR)) == 2
	if !dualStack || PluginNamed(c.Network.Plugin).Family != PluginFlannel || c.Network.Options["flannel_iface"] != "" {
		return
	}
	for _, n := range c.Nodes {
		if ip, err := netip.ParseAddr(n.InternalAddress); err == nil && ip.Is6() {
			r.fail(root.at("network.options.flannel_iface"),
				"is needed, since in dual stack flannel cannot find an interface by an IPv6 address such as %s; "+
					"name the interface, or give each node an IPv4 internal_address", ip)
			return
		}
	}
}

func (r *reader) checkRange(at place, text *string, fallback string) []netip.Prefix {
	*text = strings.ReplaceAll(*text, " ", "")
	ranges := parseRanges(cmp.Or(*text, fallback))
	if ranges == nil && *text != "" {
		r.fail(at,
			"%s is not a range such as 10.42.0.0/16, or an IPv4 and an IPv6 range with a comma between", quote(*text))
	}
	return ranges
}

func (r *reader) checkDNSAddress(at place, c *Cluster) {
	text := c.Services.Kubelet.ClusterDNSServer
	if text == "" {
		return
	}
	ownDNS := strings.EqualFold(c.DNS.Provider, ProviderNone)
	if ownDNS && !slices.ContainsFunc(strings.Split(text, ","), func(s string) bool { return !isIP(s) }) {
		return
	}
	if !isIP(text) {
		r.fail(at, "%s is not an IP address", quote(text))
	}
}
