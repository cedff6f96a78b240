package machine

import (
	"net/netip"
	"slices"
	"strings"
)

// Address is one address of a network interface.
type Address struct {
	Interface string
	Prefix    netip.Prefix
}

// OfPods reports whether a pod network or kube-proxy put the address there.
func (a Address) OfPods() bool {
	return a.on("cni", "flannel", "cali", "tunl", "vxlan", "wireguard.cali", "wg-v6.cali",
		"kube-", "nodelocaldns", "cilium", "lxc", "weave", "veth")
}

// OfDocker reports whether the address is on one of Docker's bridges.
func (a Address) OfDocker() bool { return a.on("docker", "br-") }

func (a Address) on(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(a.Interface, prefix) })
}
