package preflight

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
)

// podInterface is a rule that admits pods by another way than their addresses.
var podInterface = regexp.MustCompile(`^(all$|cni|cali|cilium|flannel|weave|kube-bridge)`)

// checkFirewall finds what no test between the hosts' own addresses can: that pods' traffic is turned away.
// ufw's chains come after the network plugin's, so under it most traffic passes.
func (c *Checker) checkFirewall(r *Report, h *plan.Host) {
	firewall, services := h.Disk.System.Firewall, c.world.Config.Services
	if firewall.Name == "" || slices.ContainsFunc(firewall.Names, podInterface.MatchString) {
		return
	}
	pods := strings.Split(strings.ReplaceAll(services.KubeController.ClusterCIDR, " ", ""), ",")
	if !slices.ContainsFunc(pods, func(text string) bool { return !covers(firewall.Names, text) }) {
		return
	}
	var commands []string
	for _, cidr := range append(pods, strings.Split(services.KubeAPI.ServiceClusterIPRange, ",")...) {
		command := "ufw allow from "
		if firewall.Name == "firewalld" {
			command = "firewall-cmd --permanent --zone=trusted --add-source="
		}
		commands = append(commands, command+strings.TrimSpace(cidr))
	}
	certain := firewall.Name == "firewalld"
	if certain {
		commands = append(commands, "firewall-cmd --reload")
	}
	refuse := certain && c.IsNew(h) && !c.options.SkipPorts && c.world.Config.Network.Plugin != config.PluginNone
	r.Add(h, refuse, "firewall rejects pods",
		fmt.Sprintf("%s runs, and has no lasting rule for the pods' range %s", firewall.Name, strings.Join(pods, ", ")),
		"run `"+strings.Join(commands, " && ")+"` as root. If other rules let pods through, add --disable-port-check")
}

func covers(networks []string, cidr string) bool {
	inner, err := netip.ParsePrefix(cidr)
	return err != nil || slices.ContainsFunc(networks, func(text string) bool {
		outer, err := netip.ParsePrefix(text)
		return err == nil && outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
	})
}
