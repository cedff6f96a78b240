package plan

import (
	"slices"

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

// mustDrain reports whether a departed host may still run pods that can be moved in good order.
func (p *planner) mustDrain(h *Host) bool {
	if p.Run.done[drainOf(h)] > 0 {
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
	return p.nodeOf(h).Name != "" && !p.hasNamesake(h)
}

// servesUnseen reports whether a departed host that shuts us out still works as a node. A Node
// outlives its machine as Ready for most of a minute, so that alone would slow the removal of a dead one.
func (w *World) servesUnseen(h *Host) bool {
	return h.Departed && !h.Seen() && h.MayBeAlive && !h.Frozen && w.Record.Etcd.Restore == nil &&
		w.API.Known && w.API.Nodes[h.Name()].Ready && !w.shared.wantedNames[h.Name()] && !w.movedAway(h)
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
	for _, h := range p.Hosts {
		if !h.Departed || h.Frozen || !lists(p.Record.Departed, h.Node.Address) {
			continue
		}
		_, isMember := p.etcd.on(h)
		_, hasNode := p.API.Nodes[h.Name()]
		switch {
		case p.mustDrain(h):
			if p.nodesSettled(p.nameIsTaken) {
				p.ensureDrained(h, leavesFile)
			}
		case isMember && h.Seen():
		case p.isLeaving(h):
			hasServers := slices.ContainsFunc(controlPlaneComponents(), h.Has) || h.Has(machine.Etcd)
			if !hasServers && !p.Run.phaseBusy(PhaseEtcd) && !p.holdsOurData(h) {
				p.add(PhaseCleanup, Action{Kind: Clean, Host: h.Node.Address}, leavesFile)
			}
		case p.Run.isBusy(Action{Kind: Clean, Host: h.Node.Address}.Lane()):
		case hasNode && !p.shared.wantedNames[h.Name()]:
			p.add(PhaseCleanup, Action{Kind: DeleteNode, Host: h.Node.Address, Name: h.Name()}, leavesFile)
		case p.hasRemains(h):
			p.eraseRemains(h)
		case h.Seen() && !isMember:
			p.save(amendForget, h.Node.Address, "it holds nothing of this cluster")
		case !isMember && p.onlyChangedAddress(h):
			p.save(amendForget, h.Node.Address, "its machine has a new address")
		}
	}
}

// onlyChangedAddress reports whether the cluster confirms a move: the machine at the new address is a working node,
// at the internal address that the old one had.
func (p *planner) onlyChangedAddress(old *Host) bool {
	return p.movedAway(old) && slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		return h.Node.InternalAddress == old.Node.InternalAddress && h.Usable() && p.nodeOf(h).Ready
	})
}

// Uncleaned are the hosts that left cluster.yml and could not be reached. One whose machine moved is not among them.
func (w *World) Uncleaned() []*Host {
	return only(w.Hosts, func(h *Host) bool {
		return h.Departed && lists(w.Record.Departed, h.Node.Address) && !h.Seen() && !h.Frozen && !w.movedAway(h)
	})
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
