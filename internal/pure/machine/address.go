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
