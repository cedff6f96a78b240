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

// OfDocker reports whether the address is on one of Docker's bridges.
func (a Address) OfDocker() bool { return a.on("docker", "br-") }

func (a Address) on(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(a.Interface, prefix) })
}

// VirtualIPLabel marks the API's virtual address on its holder's interface.
const VirtualIPLabel = "rke-vip"

// NetworkOf finds the host's own address on the network that ip belongs to.
func NetworkOf(ip netip.Addr, addresses []Address) (Address, bool) {
	for _, a := range addresses {
		if a.Prefix.Contains(ip) && a.Prefix.Addr() != ip && !a.OfDocker() {
			return a, true
		}
	}
	return Address{}, false
}
