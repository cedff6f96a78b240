package plan

import (
	"slices"

	"rke/internal/config"
	"rke/internal/machine"
)

func controlPlaneComponents() []string {
	return []string{machine.APIServer, machine.ControllerManager, machine.Scheduler}
}

func (p *planner) controlPlane() {
	if !p.hasStorage() {
		return
	}
	turns := p.controlPlaneTurns()
	for _, h := range p.Wanted(config.Node.IsControlPlane) {
		if !h.changeable() {
			continue
		}
		if h.Has(machine.APIProxy) {
			if p.placed(h, machine.APIServer) {
				p.remove(PhaseControlPlane, h, machine.APIProxy, "an API server takes its port")
			}
			continue
		}
		p.bringUp(PhaseControlPlane, h, machine.APIServer, turns[h])
		if p.serving(h, machine.APIServer) {
			// Controllers must never be newer than their API server.
			turn := turns[h] && h.settled(machine.APIServer)
			p.bringUp(PhaseControlPlane, h, machine.ControllerManager, turn)
			p.bringUp(PhaseControlPlane, h, machine.Scheduler, turn)
		}
	}
	p.retireControlPlanes()
}

func (p *planner) controlPlaneTurns() map[*Host]bool {
	hosts := p.Wanted(config.Node.IsControlPlane)
	upgrading := p.changesVersion(controlPlaneComponents()...) || p.takesOverControlPlane()
	if p.etcdBusy || upgrading && p.etcdLags() {
		return nil
	}
	_, budget := p.budgets()
	reachable := slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return !h.Usable() })
	switch {
	case upgrading:
	case len(reachable) == 1 && len(hosts) > 1:
		// The last API server is restarted only for the sake of etcd's membership.
		if !reachable[0].settled(machine.APIServer) && reachable[0].Healthy(machine.APIServer) {
			p.block("the API server on %s was not restarted, because no other is reachable", reachable[0].Label())
			return nil
		}
		fallthrough
	default:
		hosts = reachable
	}
	budget = max(1, min(budget, len(reachable)-1))
	turns := p.turns(hosts, budget,
		func(h *Host) bool { return p.serving(h, controlPlaneComponents()...) },
		func(h *Host) bool { return !h.settled(controlPlaneComponents()...) })
	// A host whose scheduler is down must not cost us an API server beyond the budget.
	for _, h := range hosts {
		if turns[h] && !p.serving(h, machine.APIServer) {
			budget--
		}
	}
	for _, h := range hosts {
		if turns[h] && p.serving(h, machine.APIServer) && !h.settled(machine.APIServer) {
			turns[h] = budget > 0 && !p.pulling
			budget--
		}
	}
	return turns
}

// controlPlaneSettled reports whether nothing is left to do on the control plane hosts within reach.
func (p *planner) controlPlaneSettled() bool {
	return !slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), func(h *Host) bool {
		return h.changeable() && (!h.settled(controlPlaneComponents()...) || !p.serving(h, controlPlaneComponents()...))
	})
}

func (p *planner) hasStayingAPI() bool {
	return slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), func(h *Host) bool { return p.serving(h, machine.APIServer) })
}

// retireControlPlanes stops the servers of hosts that lose the role, once nobody needs them.
func (p *planner) retireControlPlanes() {
	var leaving []*Host
	for _, h := range p.Hosts {
		if h.changeable() && !h.Wants(machine.APIServer) && slices.ContainsFunc(controlPlaneComponents(), h.Has) &&
			!(h.Departed && (p.mustDrain(h) || p.twinOf(h) != nil)) {
			leaving = append(leaving, h)
		}
	}
	if len(leaving) == 0 || !p.hasStayingAPI() || slices.ContainsFunc(p.Hosts, func(h *Host) bool {
		return h.changeable() && h.Has(machine.APIProxy) && !h.settled(machine.APIProxy)
	}) {
		return
	}
	for _, h := range leaving {
		// Its kubelet needs the local proxy as soon as the server is gone.
		if h.Departed || p.placed(h, machine.APIProxy) {
			for _, name := range controlPlaneComponents() {
				p.remove(PhaseControlPlane, h, name, "the host is no longer a control plane host")
			}
		}
	}
}

// apiProxies gives hosts without an API server a way to the others.
func (p *planner) apiProxies() {
	if !p.hasStayingAPI() {
		return
	}
	var hosts []*Host
	for _, h := range p.Hosts {
		if h.changeable() && h.Wants(machine.APIProxy) && !h.Has(machine.APIServer) && !h.RunsDockerPods() {
			hosts = append(hosts, h)
		}
	}
	budget, _ := p.budgets()
	turns := p.turns(hosts, budget,
		func(h *Host) bool { return p.serving(h, machine.APIProxy) },
		func(h *Host) bool { return !h.settled(machine.APIProxy) })
	for _, h := range hosts {
		p.bringUp(PhaseWorker, h, machine.APIProxy, turns[h])
	}
}
