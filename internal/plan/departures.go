package plan

import (
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// twinOf returns the wanted host that is this departed one under another address, or nil.
func (w *World) twinOf(departed *Host) *Host {
	for _, h := range w.Hosts {
		if !h.Departed && SameMachine(h, departed) {
			return h
		}
	}
	return nil
}

// isAlias reports whether a departed host is only the old address of a wanted one.
func (w *World) isAlias(h *Host) bool { return h.Departed && w.twinOf(h) != nil }

// isLeaving reports whether a departed host still has to be cleaned, and can be.
func (w *World) isLeaving(h *Host) bool {
	return h.Departed && h.Usable() && !h.Frozen && !h.Blank() && w.twinOf(h) == nil
}

// LeavingNodes are the departed hosts whose Node goes with them.
func (w *World) LeavingNodes() []*Host {
	return only(w.Hosts, func(h *Host) bool {
		_, hasNode := w.API.Nodes[h.Name()]
		return h.Departed && !h.Frozen && w.API.Known && hasNode && !w.movedAway(h) && w.twinOf(h) == nil
	})
}

// nameIsTaken reports whether the kubelet of a departed host still acts under this host's name.
func (p *planner) nameIsTaken(h *Host) bool {
	return !h.Has(machine.Kubelet) && slices.ContainsFunc(p.Record.Departed, func(n config.Node) bool {
		old := p.Host(n.Address)
		return n.Name() == h.Name() && old != nil && p.isLeaving(old) && old.Has(machine.Kubelet)
	})
}

// mustDrain reports whether a departed host may still run pods that can be moved in good order.
func (p *planner) mustDrain(h *Host) bool {
	if p.Run.Did(Drain, h.Node.Address, h.Name()) {
		return false
	}
	if p.servesUnseen(h) {
		return true
	}
	if !p.isLeaving(h) || !h.running(machine.Kubelet) {
		return false
	}
	if !p.API.Known {
		// With no API server left that works, waiting for a drain would be for ever.
		return len(p.APIHosts()) > 0 || p.hasStorage()
	}
	_, registered := p.API.Nodes[h.Name()]
	successorRuns := slices.ContainsFunc(p.Wanted(AnyNode), func(other *Host) bool {
		return other.Name() == h.Name() && other.Has(machine.Kubelet)
	})
	return registered && !successorRuns
}

// servesUnseen reports whether a departed host that shuts us out still works as a node. A Node
// outlives its machine as Ready for most of a minute, so that alone would slow the removal of a dead one.
func (w *World) servesUnseen(h *Host) bool {
	return h.Departed && !h.Seen() && h.MayBeAlive && !h.Frozen && w.Record.Etcd.Restore == nil &&
		w.API.Known && w.API.Nodes[h.Name()].Ready && !w.shared.wantedNames[h.Name()]
}

// drainNeedsOldServers reports whether a host that has yet to be drained reaches the API through a
// proxy, which lists the control plane as it was. An upgrade cannot wait, since drains wait for it.
func (p *planner) drainNeedsOldServers() bool {
	return slices.ContainsFunc(p.Hosts, func(h *Host) bool { return h.Has(machine.APIProxy) && p.mustDrain(h) }) &&
		!p.changesVersion(machine.APIServer)
}

func (p *planner) reconcileDepartures() {
	if !p.API.Known || len(p.APIHosts()) == 0 {
		return
	}
	p.deleteStrayNodes()
	const reason = "it is no longer in cluster.yml"
	draining := false
	for _, h := range p.Hosts {
		if !h.Departed || h.Frozen || !lists(p.Record.Departed, h.Node.Address) {
			continue
		}
		_, isMember := p.etcd.on(h)
		_, hasNode := p.API.Nodes[h.Name()]
		switch {
		case p.mustDrain(h):
			if !draining && p.requireSuccessors(h) {
				p.nodeStep(Drain, h, reason)
			}
			draining = true
		case isMember && h.Seen():
		case p.isLeaving(h):
			hasServers := slices.ContainsFunc(controlPlaneComponents(), h.Has) || h.Has(machine.Etcd)
			if !hasServers && !p.Run.phaseBusy(PhaseEtcd) && !p.holdsOurData(h) {
				p.add(PhaseCleanup, Action{Kind: Clean, Host: h.Node.Address}, reason)
			}
		case p.Run.isBusy(Action{Kind: Clean, Host: h.Node.Address}.Lane()):
		case hasNode && !p.shared.wantedNames[h.Name()]:
			p.add(PhaseCleanup, Action{Kind: DeleteNode, Host: h.Node.Address, Name: h.Name()}, reason)
		case h.Seen() && !isMember:
			p.save(amendForget, h.Node.Address, "it holds nothing of this cluster")
		}
	}
}

// requireSuccessors holds a drain back until the pods have somewhere to go. A new host that cannot
// be reached may be a mistyped address of the very host that seems to have left.
func (p *planner) requireSuccessors(leaving *Host) bool {
	for _, h := range p.Wanted(AnyNode) {
		if _, known := p.API.Nodes[h.Name()]; !h.Usable() && !h.Skipped && (!known || h.Name() == leaving.Name()) {
			p.block("%s was not removed, because the new host %s has not joined", leaving.Label(), h.Label())
			return false
		}
	}
	return !p.Run.Halted() && p.nodesSettled(p.nameIsTaken)
}

// StrayNodes are Nodes of no host: renamed ones, and those that a snapshot brought back.
func (w *World) StrayNodes() []string {
	var stray []string
	for name, n := range w.API.Nodes {
		if w.shared.wantedNames[name] {
			continue
		}
		h := w.Host(n.Annotations["rke.cattle.io/external-ip"])
		renamed := h != nil && !h.Departed && h.Usable() && h.Has(machine.Kubelet) && h.settled(machine.Kubelet)
		if renamed || w.Record.Etcd.Restore != nil {
			stray = append(stray, name)
		}
	}
	slices.Sort(stray)
	return stray
}

func (p *planner) deleteStrayNodes() {
	for _, name := range p.StrayNodes() {
		p.add(PhaseCleanup, Action{Kind: DeleteNode, Name: name}, "no host in cluster.yml has this name")
	}
}
