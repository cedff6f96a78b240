package plan

import (
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// takesOverControlPlane reports whether RKE1 made any of the control plane that may be changed now.
func (p *planner) takesOverControlPlane() bool {
	return p.Record.Takeover.Converting && slices.ContainsFunc(p.Hosts, func(h *Host) bool {
		return h.changeable() && slices.ContainsFunc(controlPlaneComponents(), h.FromRKE1)
	})
}

// nextToConvert goes on with the host that is under way, and else picks one that the budget has room for.
func (p *planner) nextToConvert(due func(*Host) bool) *Host {
	hosts := only(p.Wanted(AnyNode), func(h *Host) bool { return h.changeable() && h.RunsDockerPods() && due(h) })
	next := slices.IndexFunc(hosts, p.conversionBegun)
	if next < 0 && len(hosts) > 0 && !p.Run.Halted() && !p.etcdLags() {
		next = slices.IndexFunc(hosts, func(h *Host) bool { return p.affords(drainOf(h)) })
	}
	if next < 0 {
		return nil
	}
	return hosts[next]
}

func (p *planner) conversionBegun(h *Host) bool {
	n := p.nodeOf(h)
	return !h.FromRKE1(machine.Kubelet) || n.CordonedByUs || n.Trial != nil ||
		p.Run.isBusy(nodeLane(h.runningName())) || p.Run.done[drainOf(h)] > 0
}

const converting = "its pods move from cri-dockerd to containerd"

// convert takes RKE1's kubelet and its pods off a host. What follows is an ordinary repair.
func (p *planner) convert(h *Host) {
	if h.FromRKE1(machine.Kubelet) && !p.ensureReadyToConvert(h) {
		return
	}
	gone := true
	for _, name := range []string{machine.Kubelet, machine.KubeProxy} {
		if h.FromRKE1(name) {
			gone = false
			p.remove(PhaseWorker, h, name, converting)
		}
	}
	if gone {
		p.add(PhaseWorker, Action{Kind: RemoveDockerPods, Host: h.Node.Address}, converting)
	}
}

// ensureReadyToConvert does all that can fail without harm before it drains the node.
func (p *planner) ensureReadyToConvert(h *Host) bool {
	return p.requireConvertible(h) && p.bringUp(PhaseWorker, h, machine.Containerd, true) &&
		p.ensureImagesSent(h) && p.ensureImagesCarried(h) && p.ensureOnTrial(h) && p.ensureDrained(h, converting)
}

func carryTo(h *Host) Action { return Action{Kind: CarryImages, Host: h.Node.Address} }

func (p *planner) ensureImagesCarried(h *Host) bool {
	if p.Run.done[carryTo(h)] == 0 {
		p.add(PhaseImages, carryTo(h), "containerd cannot use Docker's")
	}
	return p.Run.done[carryTo(h)] > 0
}

// ensureImagesBeforeKubelet is for a host that a restore or a killed run has left between its two kubelets. Its pods
// are down, so it waits for nothing that has failed.
func (p *planner) ensureImagesBeforeKubelet(h *Host) bool {
	switch {
	case !p.Record.Takeover.Converting || h.Has(machine.Kubelet) || p.Run.failed[carryTo(h)]:
		return true
	case !p.API.Known:
		return !p.laneTaken(Action{Kind: ReadAPI}.Lane())
	}
	return !p.ranDockerPods(h) || p.ensureImagesCarried(h)
}

func (w *World) ranDockerPods(h *Host) bool {
	return strings.HasPrefix(w.API.Nodes[h.Name()].Runtime, "docker:")
}

// mayHaveDockerPods finds a host between its two kubelets. RKE1's sidekick does not always show that:
// `docker container prune` deletes it, and so can a removal of the pods that was cut short.
func (p *planner) mayHaveDockerPods(h *Host) bool {
	return p.Record.Takeover.Converting && !h.Has(machine.Kubelet) &&
		!p.Run.Did(RemoveDockerPods, h.Node.Address, "") && (!p.API.Known || p.ranDockerPods(h))
}

// TakesOver reports whether a run would begin or go on with a takeover that has yet to be checked. A restore made
// its checks before it was committed, and must be able to finish.
func (w *World) TakesOver() bool {
	return (w.Record.FromRKE1 || w.Record.Takeover.Converting) && w.Record.Etcd.Stage != record.Restoring
}
