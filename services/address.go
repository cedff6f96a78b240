package services

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

const (
	loopback   = "127.0.0.1"
	anyAddress = "0.0.0.0"
	localAPI   = "https://" + loopback + ":6443"
)

// routableIP is the node's internal address, if that is an IP address that Kubernetes accepts for a node.
func (n node) routableIP() (netip.Addr, bool) {
	ip, err := netip.ParseAddr(internalAddress(n.Node))
	return ip, err == nil && ip.IsGlobalUnicast()
}

// ownIP is routableIP, unless the host is known not to have that address, as behind NAT.
func (n node) ownIP() (netip.Addr, bool) {
	ip, ok := n.routableIP()
	known := n.System.Addresses
	isIt := func(a machine.Address) bool { return a.Prefix.Addr() == ip }
	return ip, ok && (len(known) == 0 || slices.ContainsFunc(known, isIt))
}

// otherFamilyIP is the second address of a dual-stack node, without which kube-router does not start. It is the oldest
// on the interface of own, since temporary and virtual ones come later. A cloud controller chooses addresses itself.
func (n node) otherFamilyIP(own netip.Addr) (netip.Addr, bool) {
	known := slices.Clone(n.System.Addresses)
	at := slices.IndexFunc(known, func(a machine.Address) bool { return a.Prefix.Addr() == own })
	dualStack := strings.Contains(n.Cluster.Services.KubeController.ClusterCIDR, ",")
	if at < 0 || !dualStack || n.Cluster.CloudProvider.Name != "" {
		return netip.Addr{}, false
	}
	device := known[at].Interface
	if own.Is4() {
		slices.Reverse(known) // Linux lists the newest IPv6 address first
	}
	for _, a := range known {
		if ip := a.Prefix.Addr(); a.Interface == device && ip.Is4() != own.Is4() && ip.IsGlobalUnicast() {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

// primaryIPs lists what a kubelet that is told no address may choose: the first of each real interface.
// Addresses that come and go with pods, Services or a virtual IP would keep reissuing its certificate.
func (n node) primaryIPs() []string {
	var v4, v6 []string
	seen := map[string]bool{}
	for _, a := range n.System.Addresses {
		ip := a.Prefix.Addr()
		family, key := &v4, a.Interface
		if ip.Is6() {
			family, key = &v6, a.Interface+"/6"
		}
		virtual := config.IsPodInterface(a.Interface) || a.OfDocker() || strings.HasPrefix(a.Interface, "lo")
		if ip.IsGlobalUnicast() && !virtual && !seen[key] {
			seen[key] = true
			*family = append(*family, ip.String())
		}
	}
	if len(v4) == 0 {
		return v6
	}
	return v4
}

// localURL reaches, from the host itself, a server that listens on the given address.
func localURL(scheme, listen, port, path string) string {
	if ip, err := netip.ParseAddr(listen); listen == "" || err == nil && ip.IsUnspecified() {
		listen = loopback
	}
	return scheme + "://" + net.JoinHostPort(listen, port) + path
}

// metricsAddress is the Node's own, at which Prometheus looks. These ports ask for no login, so they stay off the rest.
func (n node) metricsAddress(port string) string {
	if ip, ok := n.ownIP(); ok {
		return net.JoinHostPort(ip.String(), port)
	}
	return net.JoinHostPort(anyAddress, port)
}
