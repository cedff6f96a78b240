package plan

import (
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

func controlPlaneComponents() []string {
	return []string{machine.APIServer, machine.ControllerManager, machine.Scheduler}
}

func (p *planner) reconcileControlPlane() {
	if !p.hasStorage() {
		return
	}
	turns := p.pickControlPlaneTurns()
	for _, h := range p.Wanted(config.Node.IsControlPlane) {
		if !h.changeable() {
			continue
		}
		if h.Has(machine.APIProxy) {
			if p.ensureInstalled(h, machine.APIServer) {
				p.remove(PhaseControlPlane, h, machine.APIProxy, "an API server takes its port")
			}
			continue
		}
		if p.onlyLackedEtcd(h) {
			p.await(PhaseControlPlane, h, machine.APIServer)
			continue
		}
		if !h.Has(machine.APIServer) && p.etcdGrows() || p.awaitRecovery(h) {
			continue
		}
		p.bringUp(PhaseControlPlane, h, machine.APIServer, turns[h])
		// Controllers must never be newer than their API server.
		if p.serving(h, machine.APIServer) && !p.apiServerLags(h) {
			turn := turns[h] && h.settled(machine.APIServer)
			p.bringUp(PhaseControlPlane, h, machine.ControllerManager, turn)
			p.bringUp(PhaseControlPlane, h, machine.Scheduler, turn)
		}
	}
	p.retireControlPlanes()
}

// onlyLackedEtcd reports whether an API server should recover now that the quorum is back. Taken
// for broken, all of them would be restarted at once, with settings that none has tried.
func (p *planner) onlyLackedEtcd(h *Host) bool {
	const name = machine.APIServer
	untouched := !p.Run.Did(Start, h.Node.Address, name) && !p.Run.failedAt(AwaitComponent, h.Node.Address, name)
	return p.Run.Did(AwaitQuorum, "", "") && untouched && h.running(name) && !h.Healthy(name) &&
		len(h.Want.Components[name].Stale) == 0 && p.etcd.listedBy(h, stayingVoter)
}

// secondChance is the form of a short wait that may end in vain.
const secondChance = "second-chance"

// awaitRecovery plans a wait for an outdated API server that runs but is not ready, and reports whether it did.
// A restart of etcd or a busy moment does that to several at once, and what is broken is replaced out of turn.
func (p *planner) awaitRecovery(h *Host) bool {
	const name, chances = machine.APIServer, 3
	if !h.running(name) || h.Healthy(name) || h.outdated(name) == "" {
		return false
	}
	wait := Action{Kind: AwaitComponent, Host: h.Node.Address, Name: name, Form: secondChance}
	failed := p.Run.failed[wait] || p.Run.failedAt(AwaitComponent, wait.Host, name)
	spent := failed || p.Run.done[wait] >= chances || p.Run.Did(Start, wait.Host, name)
	hasEtcd := p.Config.ExternalEtcd() || p.etcd.listedBy(h, stayingVoter) && !p.Run.Did(AwaitQuorum, "", "")
	if spent || !hasEtcd {
		return false
	}
	p.add(PhaseControlPlane, wait, h.Problems[name])
	return true
}

// etcdGrows reports whether a learner is joining, or is about to be. An API server that
// meets one while it starts exits with "rpc not supported for learner".
func (p *planner) etcdGrows() bool {
	_, hasLearner := p.etcd.find(isLearner)
	adding := p.Run.anyBusy(func(s Step) bool { return s.Kind == AddLearner })
	return p.etcdBusy && (hasLearner || adding || len(p.missingMembers()) > 0 && !p.apiServersGoFirst())
}

// apiServersGoFirst holds the growth of a newly founded etcd back until the API servers have
// started. etcd pauses for seconds between learners, and the nodes can come up meanwhile.
func (p *planner) apiServersGoFirst() bool {
	const name = machine.APIServer
	due := func(h *Host) bool {
		isNew := !h.Has(name) || p.Run.Did(Start, h.Node.Address, name)
		return h.changeable() && !h.Has(machine.APIProxy) && !h.Healthy(name) && isNew
	}
	foundedNow := p.Run.Did(Save, "", amendFormed) && p.etcd.voters() == 1
	return foundedNow && !p.Run.Halted() && slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), due)
}

// pickControlPlaneTurns picks the hosts whose healthy servers may be restarted now.
func (p *planner) pickControlPlaneTurns() map[*Host]bool {
	upgrading := p.changesVersion(controlPlaneComponents()...) || p.takesOverControlPlane()
	if p.etcdBusy || upgrading && p.etcdGoesFirst() || p.onlyAPIServerIsInUse() {
		return nil
	}
	hosts := p.Wanted(config.Node.IsControlPlane)
	reachable := only(hosts, (*Host).Usable)
	if !upgrading {
		if len(hosts) > 1 && len(reachable) == 1 && p.blockLastAPIServerRestart(reachable[0]) {
			return nil
		}
		// Only an upgrade waits for a host that is down.
		hosts = reachable
	}
	_, budget := p.budgets()
	budget = max(1, min(budget, len(reachable)-1))
	turns := p.pickTurns(hosts, budget,
		func(h *Host) bool { return p.serving(h, controlPlaneComponents()...) },
		func(h *Host) bool { return !h.settled(controlPlaneComponents()...) })
	p.limitAPIServerTurns(hosts, turns, budget)
	return turns
}

// etcdGoesFirst holds an upgrade back until etcd has made its own. That waits for healthy
// leavers to go, which in turn wait for the API servers, so with those the order is reversed.
func (p *planner) etcdGoesFirst() bool {
	_, hasLeaver := p.etcd.find(func(m Member) bool { return m.Leaving != "" })
	_, hasSick := p.etcd.find(func(m Member) bool { return !m.Healthy })
	return p.etcdLags() && (!hasLeaver || hasSick)
}

func (p *planner) onlyAPIServerIsInUse() bool {
	return len(p.apiHosts) == 1 && p.Run.anyBusy(Step.needsAPI)
}

// apiStaysUp reports whether an API server is ready that is not about to be restarted.
func (p *planner) apiStaysUp() bool {
	return slices.ContainsFunc(p.apiHosts, func(h *Host) bool {
		return !p.laneTaken(Lane{h.Node.Address, machine.APIServer})
	})
}

// blockLastAPIServerRestart leaves the last reachable API server on its old settings, and reports whether it did.
func (p *planner) blockLastAPIServerRestart(h *Host) bool {
	spared := h.Healthy(machine.APIServer) && !h.settled(machine.APIServer)
	if spared {
		p.block("the API server on %s was not restarted, because no other is reachable", h.Label())
	}
	return spared
}

// limitAPIServerTurns withdraws turns that would cost an API server beyond the budget: a host is
// out of service, and so has its turn, even if only its scheduler is down.
func (p *planner) limitAPIServerTurns(hosts []*Host, turns map[*Host]bool, budget int) {
	budget -= len(only(hosts, func(h *Host) bool { return !p.serving(h, machine.APIServer) }))
	for _, h := range hosts {
		if turns[h] && p.serving(h, machine.APIServer) && !h.settled(machine.APIServer) {
			turns[h] = budget > 0 && !p.pulling
			budget--
		}
	}
}

// controlPlaneSettled reports whether nothing is left to do on the control plane hosts within reach.
func (p *planner) controlPlaneSettled() bool {
	return !slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), func(h *Host) bool {
		return h.changeable() && (!h.settled(controlPlaneComponents()...) || !p.serving(h, controlPlaneComponents()...))
	})
}

func (p *planner) hasStayingAPI() bool {
	serves := func(h *Host) bool { return p.serving(h, machine.APIServer) }
	return slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), serves)
}

// retireControlPlanes stops the servers of hosts that lose the role, once nobody needs them.
func (p *planner) retireControlPlanes() {
	var leaving []*Host
	for _, h := range p.Hosts {
		if h.changeable() && !h.Wants(machine.APIServer) && slices.ContainsFunc(controlPlaneComponents(), h.Has) &&
			(!h.Departed || !p.mustDrain(h) && p.twinOf(h) == nil) {
			leaving = append(leaving, h)
		}
	}
	proxyLags := func(h *Host) bool { return h.changeable() && h.Has(machine.APIProxy) && !h.settled(machine.APIProxy) }
	if len(leaving) == 0 || !p.hasStayingAPI() || p.drainNeedsOldServers() || slices.ContainsFunc(p.Hosts, proxyLags) {
		return
	}
	for _, h := range leaving {
		// Its kubelet needs the local proxy as soon as the server is gone.
		if h.Departed || p.ensureInstalled(h, machine.APIProxy) {
			for _, name := range controlPlaneComponents() {
				p.remove(PhaseControlPlane, h, name, "the host is no longer a control plane host")
			}
		}
	}
}

// reconcileAPIProxies gives hosts without an API server a way to the others.
func (p *planner) reconcileAPIProxies() {
	if !p.hasStayingAPI() {
		return
	}
	hosts := only(p.Hosts, func(h *Host) bool {
		return h.changeable() && h.Wants(machine.APIProxy) && !h.Has(machine.APIServer) && !h.RunsDockerPods()
	})
	budget, _ := p.budgets()
	turns := p.pickTurns(hosts, budget,
		func(h *Host) bool { return p.serving(h, machine.APIProxy) },
		func(h *Host) bool { return !h.settled(machine.APIProxy) })
	starting := p.apiServerIsStarting()
	for _, h := range hosts {
		// A proxy's probe reaches each server in turn, so it passes and fails until the last is ready.
		if !starting || !h.running(machine.APIProxy) || h.outdated(machine.APIProxy) != "" {
			p.bringUp(PhaseWorker, h, machine.APIProxy, turns[h])
		}
	}
}

func (p *planner) apiServerIsStarting() bool {
	return slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), func(h *Host) bool {
		return p.laneTaken(Lane{h.Node.Address, machine.APIServer})
	})
}
