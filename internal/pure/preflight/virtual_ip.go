package preflight

import (
	"fmt"
	"net/netip"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
)

const addressInUse = "api_virtual_ip is in use"

// addressIsNew is false once the cluster may hold the address itself, on a host that is out of reach too.
func (c *Checker) addressIsNew() bool {
	w := c.world
	recorded := plan.Live(w.Record) && w.Record.Config != nil && w.Record.Config.APIVirtualIP == w.Config.APIVirtualIP
	return w.Config.APIVirtualIP != "" && !recorded && len(w.AddressHolders(w.Config.APIVirtualIP)) == 0
}

func (c *Checker) checkVirtualIP(r *Report) {
	ip, err := netip.ParseAddr(c.world.Config.APIVirtualIP)
	if err != nil {
		return
	}
	const choose = "choose a free address on a network that the control plane hosts share"
	_, _, onAnyNetwork := c.addressAsker()
	for _, h := range c.hosts {
		own, onNetwork := services.VirtualIPNetwork(c.world.Config, h.Disk.System)
		switch has := func(a machine.Address) bool { return a.Prefix.Addr() == ip }; {
		case slices.ContainsFunc(h.Disk.System.Addresses, has):
			r.Add(h, c.addressIsNew(), addressInUse, "the host has "+ip.String(), "take it off, or "+choose)
		case !h.Node.IsControlPlane() || len(h.Disk.System.Addresses) == 0:
		case !onNetwork:
			r.Add(h, c.addressIsNew() && !onAnyNetwork, "api_virtual_ip is not on the host's network",
				fmt.Sprintf("no interface is on a network with %s, so the host will never hold it", ip), choose)
		case ip == own.Prefix.Masked().Addr() || !own.Prefix.Contains(ip.Next()):
			r.Add(h, c.addressIsNew(), "api_virtual_ip is no host's address",
				fmt.Sprintf("%s is the first or the last of %s", ip, own.Prefix.Masked()), choose)
		}
	}
}

// addressAsker is a control plane host, and its interface on the virtual address's network.
func (c *Checker) addressAsker() (h *plan.Host, device string, found bool) {
	for _, h := range c.world.Wanted(config.Node.IsControlPlane) {
		if own, ok := services.VirtualIPNetwork(c.world.Config, h.Disk.System); ok && h.Seen() {
			return h, own.Interface, true
		}
	}
	return nil, "", false
}

// CheckAddressIsFree refuses a new virtual address that some machine answers for. ask returns its hardware address.
func (c *Checker) CheckAddressIsFree(r *Report, ask func(h *plan.Host, device, address string) (string, error)) {
	h, device, found := c.addressAsker()
	if !found || !c.addressIsNew() {
		return
	}
	address := c.world.Config.APIVirtualIP
	if holder, err := ask(h, device, address); err != nil {
		r.Add(h, true, "api_virtual_ip cannot be checked", err.Error(), "it needs a network with ARP, such as Ethernet")
	} else if holder != "" {
		r.Add(h, true, addressInUse, fmt.Sprintf("%s answers for %s on %s", holder, address, device),
			"choose a free address; a copy of a cluster needs one of its own")
	}
}
