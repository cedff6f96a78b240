package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
)

// runningName is the name of the host's Node, until a rename has been done.
func (h *Host) runningName() string { return cmp.Or(strings.ToLower(h.nodeName()), h.Name()) }

func (w *World) nodeOf(h *Host) machine.Node { return w.API.Nodes[h.runningName()] }

// replacesPods says which change the host's pods cannot outlive, or returns "".
func (h *Host) replacesPods() string {
	have, want := h.Instances[machine.Containerd].Container, h.Want.Components[machine.Containerd].Container
	if from, to := services.RuntimeRootOf(have), services.RuntimeRootOf(want); from != "" && to != "" && from != to {
		return "containerd's root becomes " + to
	}
	if !h.Has(machine.Kubelet) || !h.Wants(machine.Kubelet) {
		return ""
	}
	kubelet := h.Want.Components[machine.Kubelet]
	if h.Instances[machine.Kubelet].Labels[machine.SpecLabel] == kubelet.Digest {
		return ""
	}
	switch flag, to := services.PodBoundChange(h.Instances[machine.Kubelet].Container, kubelet.Container); flag {
	case "":
		return ""
	case "hostname-override":
		return "its name becomes " + to
	default:
		return "the kubelet's --" + flag + " changes"
	}
}

// PodRoots are the store and the kubelet's directory that the host's pods use.
func (w *World) PodRoots(h *Host) (runtime, kubelet string) {
	kubelet = services.KubeletRootOf(h.Instances[machine.Kubelet].Container)
	return w.Layout().runtimeRoot(h), cmp.Or(kubelet, services.KubeletRoot(w.Config, h.Prefix))
}

// ensurePodsReplaced takes a node through such a change, up to the start of its new runtime and kubelet.
func (p *planner) ensurePodsReplaced(h *Host, due bool) bool {
	address, reason, n := h.Node.Address, h.replacesPods(), p.nodeOf(h)
	stop := Action{Kind: StopPods, Host: address}
	switch {
	case p.Run.isBusy(stop.Lane()):
	case reason == "":
		return true
	case !p.Run.Did(StopPods, address, ""):
		if p.nameIsTaken(h) {
			p.withhold(stop, "another host still runs under the name "+h.Name()+". Give that one a free name first")
			break
		}
		// A node that only seems down would use up the budget, and keep every node from its drain.
		recovers := func(name string) bool { return h.running(name) && p.awaitRecovery(PhaseWorker, h, name) }
		if slices.ContainsFunc(nodeComponents(), recovers) || !due || !p.reachesAPI(h) {
			break
		}
		if n.Name == "" || p.affords(drainOf(h)) && p.ensureOnTrial(h) && p.ensureDrained(h, reason) {
			p.add(PhaseWorker, stop, reason)
		}
	case n.Name != "" && n.Name != h.Name():
		p.add(PhaseWorker, Action{Kind: RenameNode, Host: address, Name: n.Name}, "it keeps its pod range")
	default:
		return !p.Run.isBusy(nodeLane(h.runningName()))
	}
	return false
}

// nameIsTaken reports whether another machine's kubelet acts under the name that this host is about to take.
func (p *planner) nameIsTaken(h *Host) bool {
	if h.Has(machine.Kubelet) && h.runningName() == h.Name() {
		return false
	}
	if p.kubelets == nil {
		p.kubelets = map[string]bool{}
		for _, other := range p.Hosts {
			if other.Usable() && other.Has(machine.Kubelet) && (!other.Departed || p.isLeaving(other)) {
				p.kubelets[other.runningName()] = true
			}
		}
	}
	return p.kubelets[h.Name()]
}

// hasNamesake reports whether a departed host's name is in use by its successor.
func (w *World) hasNamesake(departed *Host) bool {
	return w.shared.wantedNames[departed.Name()] && slices.ContainsFunc(w.Wanted(AnyNode), func(h *Host) bool {
		return h.Has(machine.Kubelet) && h.runningName() == departed.Name()
	})
}

// impostors are replaced hosts that have booted once more, and write the Node of their successor.
func (w *World) impostors() []*Host {
	return only(w.Hosts, func(h *Host) bool {
		return h.Departed && h.Usable() && h.running(machine.Kubelet) && w.hasNamesake(h) && w.twinOf(h) == nil
	})
}

// lacksAddress is true only of an IP address that the host was seen not to have.
func (h *Host) lacksAddress(address string) bool {
	ip, err := netip.ParseAddr(address)
	known := h.Disk.System.Addresses
	return err == nil && len(known) > 0 &&
		!slices.ContainsFunc(known, func(a machine.Address) bool { return a.Prefix.Addr() == ip })
}

// FlannelAddress is the annotation that tells other nodes where to send a node's pod traffic.
const FlannelAddress = "flannel.alpha.coreos.com/public-ip"

func (w *World) runsFlannel() bool {
	plugin := w.Config.Network.Plugin
	return plugin == config.PluginCanal || config.PluginNamed(plugin).Family == config.PluginFlannel
}

// misroutedTo returns the address to which the node's pod traffic is sent, if that is another machine's, or
// not the one that flannel would choose now.
func (w *World) misroutedTo(h *Host) string {
	annotations := w.nodeOf(h).Annotations
	address := annotations[FlannelAddress]
	if address == "" || address == h.Node.InternalAddress || annotations[FlannelAddress+"-overwrite"] != "" ||
		!w.runsFlannel() {
		return ""
	}
	followsKubelet := w.API.FlannelUsesNodeIP && w.Config.Network.Flannel().Iface == "" &&
		!w.Record.FromRKE1 && !w.Record.Takeover.Converting && w.Config.CloudProvider.Name == ""
	nodeIP, _, _ := strings.Cut(h.Flag(machine.Kubelet, "node-ip"), ",")
	outdated := followsKubelet && nodeIP == h.Node.InternalAddress && !strings.Contains(nodeIP, ":")
	if outdated || address != h.Node.Address && h.lacksAddress(address) {
		return address
	}
	return ""
}

// ensureRouted has flannel announce the host again, once nothing else writes its Node.
func (p *planner) ensureRouted(h *Host) bool {
	wrong := p.misroutedTo(h)
	if wrong == "" || !h.settled(machine.Kubelet) {
		return true
	}
	contests := func(old *Host) bool { return old.Name() == h.Name() && p.isLeaving(old) }
	if !slices.ContainsFunc(p.Hosts, contests) {
		p.nodeStep(RestartNetwork, h, "its pods' traffic is sent to "+wrong)
	}
	return false
}
