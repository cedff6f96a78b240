//go:build linux

package harness

import (
	"fmt"
	"strconv"
	"testing"
)

// PrivateAddress is the host's address on a second network, once it has joined that.
func (h Host) PrivateAddress() string { return "10.77.1." + strconv.Itoa(10+h.Number) }

// JoinPrivateNetwork gives the host its PrivateAddress until it next boots. The workstation can reach it too.
func (h Host) JoinPrivateNetwork(t testing.TB) {
	t.Helper()
	Run(t, h.lab.Command("ip", "address", "replace", "10.77.1.1/24", "dev", "br0")).Must(t)
	h.Run(t, "ip", "address", "replace", h.PrivateAddress()+"/24", "dev", "eth0")
}

// Renumber takes Address from the host until it next boots, and returns the one that it has instead.
func (h Host) Renumber(t testing.TB) string {
	t.Helper()
	address := "10.77.0." + strconv.Itoa(40+h.Number)
	h.Shell(t, fmt.Sprintf("ip address del %s/24 dev eth0; ip address add %s/24 dev eth0; "+
		"ip route replace default via %s", h.Address(), address, Workstation))
	return address
}
