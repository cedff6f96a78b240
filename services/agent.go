package services

import (
	"net/netip"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// agent runs rke itself. The kubelet's image is already on the host, and has the public CAs that S3 needs.
func (n node) agent(args ...string) machine.Container {
	entrypoint := []string{AgentPath(n.AgentVersion)}
	if n.System.NoExecMount != "" { // which a bind inherits, and the container's own layer does not
		const runCopy = `cp -f "$1" /rke && shift && exec /rke "$@"`
		entrypoint = shellCommand("start-agent", runCopy, entrypoint...)
	}
	return machine.Container{
		Image: n.images.Kubelet, Entrypoint: entrypoint, Args: args,
		Binds: []string{configBind(n.Prefix) + ":ro", samePath(agentDir, "ro")},
	}
}

// VirtualIPNetwork finds the host's own address on the network of api_virtual_ip.
func VirtualIPNetwork(c *config.Cluster, system machine.System) (machine.Address, bool) {
	ip, _ := netip.ParseAddr(c.APIVirtualIP) // one that is unset is on no network
	own := slices.DeleteFunc(slices.Clone(system.Addresses), func(a machine.Address) bool {
		return config.IsPodInterface(a.Interface)
	})
	return machine.NetworkOf(ip, own)
}

func (n node) offersVirtualIP() bool {
	if n.Cluster.APIVirtualIP == "" || n.AgentVersion == "" {
		return false
	}
	_, onNetwork := VirtualIPNetwork(n.Cluster, n.System)
	return onNetwork || len(n.System.Addresses) == 0
}

// virtualIPAgent borrows the scheduler's login to ask for /readyz, and reads it anew for each connection.
// So it needs no certificate of its own, and no rotation restarts it.
func (n node) virtualIPAgent() (Component, error) {
	login := systemLeaf(machine.Scheduler)
	c := n.agent("virtual-ip-agent", "--address="+n.Cluster.APIVirtualIP, "--ca="+inContainer(caFile),
		"--cert="+inContainer(login.CertFile()), "--key="+inContainer(login.KeyFile()))
	c.Capabilities = []string{"NET_ADMIN", "NET_RAW"}
	return Component{Container: c}, nil
}

// VirtualIPProbe asks for the API at the address that an agent was started for.
func VirtualIPProbe(agent machine.Container) machine.Probe {
	address, _ := Flag(agent, "address")
	return machine.Probe{URL: localURL("https", address, "6443", "/livez/ping")}
}
