package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	podsKey     = "services.kube-controller.cluster_cidr"
	servicesKey = "services.kube-api.service_cluster_ip_range"
)

// checkAddresses finds ranges and addresses that collide. A range that c leaves out is passed over.
// The ranges can never change, so report is fail only for a new cluster.
func (r *reader) checkAddresses(root place, c *Cluster, report reporter) {
	if r.faultyNodes {
		return
	}
	pods := parseRanges(c.Services.KubeController.ClusterCIDR)
	services := parseRanges(c.Services.KubeAPI.ServiceClusterIPRange)
	reportPods := report
	if c.Network.Plugin == PluginNone { // the user's plugin may take pods' addresses from elsewhere
		reportPods = r.warn
	}
	for i, n := range c.Nodes {
		at := root.key("nodes").item(i).key("address")
		ip, _ := netip.ParseAddr(cmp.Or(n.InternalAddress, n.Address))
		if n.InternalAddress != "" && n.InternalAddress != n.Address {
			at = root.key("nodes").item(i).key("internal_address")
		}
		const inside = "%s is inside the %s range %s, so a %s can get a host's address; " +
			"set %s to a range that the hosts' network does not use"
		if p, ok := rangeWith(pods, ip); ok {
			reportPods(at, inside, ip, "pod", p, "pod", podsKey)
		}
		if p, ok := rangeWith(services, ip); ok {
			report(at, inside, ip, "service", p, "Service", servicesKey)
		}
	}
}

func rangeWith(ranges []netip.Prefix, ip netip.Addr) (netip.Prefix, bool) {
	if i := slices.IndexFunc(ranges, func(p netip.Prefix) bool { return p.Contains(ip) }); i >= 0 {
		return ranges[i], true
	}
	return netip.Prefix{}, false
}

// checkOverlap blames the range that the file has written.
func checkOverlap(root place, pods, services []netip.Prefix, report reporter) {
	for _, p := range pods {
		if slices.ContainsFunc(services, p.Overlaps) {
			report(eitherRange(root), "the pod range %s overlaps the service range, "+
				"so a pod and a Service can get one address", p)
		}
	}
}

func eitherRange(root place) place {
	if at := root.at(servicesKey); at.written() && !root.at(podsKey).written() {
		return at
	}
	return root.at(podsKey)
}

// checkDNSInRange is about the address that the DNS add-on's Service asks for.
func checkDNSInRange(root place, c *Cluster, services []netip.Prefix, report reporter) {
	at := root.at("services.kubelet.cluster_dns_server")
	address, err := netip.ParseAddr(c.Services.Kubelet.ClusterDNSServer)
	if err != nil || services == nil || strings.EqualFold(c.DNS.Provider, ProviderNone) {
		return
	}
	if _, inside := rangeWith(services, address); !inside {
		report(at, "%s is outside the service range %s, so the DNS Service cannot have it; "+
			"leave the key out to get an address inside", address, services[0])
	} else if address == services[0].Addr().Next() {
		report(at, "%s is the API's own Service address; leave the key out to get a free one", address)
	}
}

// checkPodRangeSize takes a resolved cluster. The controller manager cuts the pod range into one part for each node.
func (r *reader) checkPodRangeSize(root place, c *Cluster) {
	flags := flagsOf(root.key("services"), c, "kube-controller")
	if allocates := flags.last("allocate-node-cidrs"); allocates.name != "" && !isOn(allocates.value) ||
		flags.last("cluster-cidr").name != "" {
		return
	}
	pods, at := parseRanges(c.Services.KubeController.ClusterCIDR), root.at(podsKey)
	for _, p := range pods {
		flag, bits := "node-cidr-mask-size-ipv4", 24
		if p.Addr().Is6() {
			flag, bits = "node-cidr-mask-size-ipv6", 64
		}
		for _, use := range flags.named(flag, "node-cidr-mask-size") {
			if n, err := strconv.ParseInt(use.value, 0, 32); err == nil && n != 0 {
				flag, bits = use.name, int(n)
			}
		}
		advice := "on a new cluster choose another range; or change " + flag + " in services.kube-controller.extra_args"
		switch spare := bits - p.Bits(); {
		case flag == "node-cidr-mask-size" && len(pods) > 1:
			r.fail(flags.last(flag).at, "the controller manager refuses it in dual stack; "+
				"write node-cidr-mask-size-ipv4 and node-cidr-mask-size-ipv6")
		case spare < 0 || bits > p.Addr().BitLen():
			r.fail(at, "%s cannot be cut into a /%d for each node; %s", p, bits, advice)
		case spare > 16 && p.Addr().Is6():
			r.fail(at, "%s has more than the 65,536 parts of /%d that the controller manager can manage; %s",
				p, bits, advice)
		case spare < 16 && len(c.Nodes) > 1<<spare:
			// Other plugins hand out addresses by rules of their own.
			r.failIf(PluginNamed(c.Network.Plugin).RunsFlannel)(at,
				"%s has room for %d node(s) with a /%d each, so %d nodes do not fit; %s",
				p, 1<<spare, bits, len(c.Nodes), advice)
		}
	}
}
