package preflight

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// lacksInternalAddress checks only an IP address that was given as internal_address: `address` may be one of a NAT.
func lacksInternalAddress(h *plan.Host) bool {
	ip, err := netip.ParseAddr(h.Node.InternalAddress)
	have := h.Disk.System.Addresses
	return err == nil && h.Node.InternalAddress != h.Node.Host() && len(have) > 0 &&
		!slices.ContainsFunc(have, func(a machine.Address) bool { return a.Prefix.Addr() == ip })
}

func (c *Checker) checkInternalAddress(r *Report, h *plan.Host) {
	if !lacksInternalAddress(h) {
		return
	}
	var have []string
	for _, a := range ownAddresses(h) {
		have = append(have, a.Prefix.Addr().String()+" on "+a.Interface)
	}
	changed := c.members[h.Node.Address].InternalAddress != h.Node.InternalAddress
	r.Add(h, changed || c.gainsRole(h), "internal_address is not the host's",
		fmt.Sprintf("no interface has %s; the host has %s", h.Node.InternalAddress, strings.Join(have, ", ")),
		"give one of those, or leave internal_address out")
}

// ownAddresses leaves out what pod networks and kube-proxy put on a host.
func ownAddresses(h *plan.Host) []machine.Address {
	return slices.DeleteFunc(slices.Clone(h.Disk.System.Addresses), func(a machine.Address) bool {
		return !a.Prefix.Addr().IsGlobalUnicast() || config.IsPodInterface(a.Interface)
	})
}

// checkRanges refuses only a range that holds the host's own address. Many clusters live with one inside a wide subnet.
func (c *Checker) checkRanges(r *Report, h *plan.Host) {
	if !c.IsNew(h) {
		return
	}
	services := c.world.Config.Services
	for _, setting := range []struct{ what, key, ranges string }{
		{"pod", "services.kube-controller.cluster_cidr", services.KubeController.ClusterCIDR},
		{"service", "services.kube-api.service_cluster_ip_range", services.KubeAPI.ServiceClusterIPRange},
	} {
		remedy := "choose another " + setting.key
		if plan.Live(c.world.Record) {
			remedy = "renumber that interface, since a live cluster's ranges cannot change"
		}
		for text := range strings.SplitSeq(setting.ranges, ",") {
			network, _ := netip.ParsePrefix(text) // the reader has checked it, and an invalid one overlaps nothing
			if a, fatal := worstOverlap(network, ownAddresses(h)); a.Prefix.IsValid() {
				r.Add(h, fatal && !h.Has(machine.Kubelet), setting.what+" range overlaps the host's network",
					fmt.Sprintf("%s overlaps %s on %s", network, a.Prefix, a.Interface), remedy)
			}
		}
	}
}

func worstOverlap(network netip.Prefix, addresses []machine.Address) (worst machine.Address, fatal bool) {
	for _, a := range addresses {
		if network.Contains(a.Prefix.Addr()) && !a.OfDocker() {
			return a, true
		}
		if network.Overlaps(a.Prefix) {
			worst = a
		}
	}
	return worst, false
}
