package plan

import (
	"slices"

	"rke/templates"
)

const switchFlag = "--switch-ingress"

// Unhonoured lists what a switch to Traefik that has yet to begin would lose.
func (w *World) Unhonoured() []string { return w.API.Addons[templates.Ingress].Switch.Unhonoured }

func (w *World) switchNeedsConsent() error {
	if w.Request.Goal != GoalUp || w.Request.SwitchIngress || len(w.Unhonoured()) == 0 {
		return nil
	}
	return Conclude("Traefik would not do all that ingress-nginx does here", w.Unhonoured(),
		"Mend those, or write `provider: nginx` under ingress. To switch anyway, add "+switchFlag)
}

// oldIngressHosts have yet to go over to the add-on's controller, in this order.
func (w *World) oldIngressHosts(addon string) (hosts []*Host) {
	nodes := w.API.Addons[addon].Switch.Nodes
	if len(nodes) == 0 {
		return nil
	}
	byName := map[string]*Host{}
	for _, h := range w.Wanted(AnyNode) {
		byName[h.Name()] = h
	}
	for _, name := range nodes {
		if h := byName[name]; h != nil {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

func (w *World) hostsToSwitch(addon string) []*Host {
	return only(w.oldIngressHosts(addon), (*Host).changeable)
}

// keepsOldIngress is true of a host outside --limit, and of one that cannot be reached but whose Node still serves.
func (w *World) keepsOldIngress(h *Host) bool {
	return !h.changeable() && (h.Frozen || w.nodeOf(h).Ready)
}

// switchAwaitsOtherHosts reports whether all that is left of a switch is for a later run.
func (w *World) switchAwaitsOtherHosts(addon string) bool {
	a := w.API.Addons[addon]
	return len(a.Missing)+len(a.Changed) == 0 && len(w.hostsToSwitch(addon)) == 0 &&
		slices.ContainsFunc(w.oldIngressHosts(addon), w.keepsOldIngress)
}

// switchIngress takes one node, while no other is being changed and once each has the new image.
func (p *planner) switchIngress() {
	hosts := p.hostsToSwitch(templates.Ingress)
	if _, ready := p.nodesJoined(); !ready || p.Run.Halted() {
		return
	}
	lacking := only(hosts, func(h *Host) bool { return !p.Run.Did(Prefetch, h.Node.Address, "") })
	for _, h := range lacking {
		p.add(PhaseImages, Action{Kind: Prefetch, Host: h.Node.Address},
			"the new ingress controller must start at once")
	}
	if len(lacking) == 0 {
		p.add(PhaseAddons, Action{Kind: SwitchIngress, Host: hosts[0].Node.Address, Name: templates.Ingress},
			"ingress.provider is "+p.Config.Ingress.Provider)
	}
}

func applyDetails(w *World, s *Step, _ *Host) {
	s.KeepDropped = slices.ContainsFunc(w.oldIngressHosts(s.Name), func(h *Host) bool {
		return h.changeable() || w.keepsOldIngress(h)
	})
	for _, line := range w.API.Addons[s.Name].Switch.Unhonoured {
		s.Warnings = append(s.Warnings, "Traefik will not honour "+line)
	}
}

func predictSwitch(w *World, s Step, h *Host) error {
	a := w.API.Addons[s.Name]
	a.Switch.Nodes = slices.DeleteFunc(slices.Clone(a.Switch.Nodes), func(name string) bool { return name == h.Name() })
	w.API.Addons[s.Name] = a
	return nil
}
