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
	due := p.controlPlaneIsDue()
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
		if !h.Has(machine.APIServer) && (p.etcdGrows() || p.etcdBusy && p.etcd.count(moves) > 0) {
			continue
		}
		p.bringUp(PhaseControlPlane, h, machine.APIServer, due && !p.controllersAreStarting(h))
		// Controllers must never be newer than their API server.
		if p.serving(h, machine.APIServer) && !p.apiServerLags(h) {
			follows := due && h.settled(machine.APIServer)
			if p.bringUp(PhaseControlPlane, h, machine.ControllerManager, follows) {
				p.refreshControllers(h)
			}
			p.bringUp(PhaseControlPlane, h, machine.Scheduler, follows)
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

// refreshControllers restarts a controller manager with its API server. One that is left running keeps its lease
// while its watches back off for up to a minute, and then takes every Node for dead.
func (p *planner) refreshControllers(h *Host) {
	if p.Run.staleControllers[h.Node.Address] && h.settled(machine.APIServer) {
		p.add(PhaseControlPlane, startOf(h, machine.ControllerManager), "its API server restarted")
	}
}

// controllersAreStarting holds the next restart of their API server back: they exit if it is away as they start.
func (p *planner) controllersAreStarting(h *Host) bool {
	address := h.Node.Address
	return slices.ContainsFunc([]string{machine.ControllerManager, machine.Scheduler}, func(name string) bool {
		unproven := p.Run.Did(Start, address, name) && h.running(name) && !h.Healthy(name) &&
			!p.Run.failedAt(AwaitComponent, address, name)
		return p.Run.isBusy(Lane{address, name}) || unproven && !p.apiServerLags(h)
	})
}

// controlPlaneIsDue reports whether healthy servers may be restarted, as far as the order of things goes.
func (p *planner) controlPlaneIsDue() bool {
	waitsForEtcd := p.etcdBusy || p.etcd.count(moves) > 0 || p.upgradesControlPlane() && p.etcdGoesFirst()
	return !waitsForEtcd && !p.onlyAPIServerIsInUse()
}

func (p *planner) upgradesControlPlane() bool {
	return p.changesVersion(controlPlaneComponents()...) || p.takesOverControlPlane()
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
	starting := p.apiServerIsStarting()
	for _, h := range only(p.Hosts, usesAPIProxy) {
		// A proxy's probe reaches each server in turn, so it passes and fails until the last is ready.
		if !starting || !h.running(machine.APIProxy) || h.outdated(machine.APIProxy) != "" {
			p.bringUp(PhaseWorker, h, machine.APIProxy, true)
		}
	}
}

func usesAPIProxy(h *Host) bool {
	return h.changeable() && h.Wants(machine.APIProxy) && !h.Has(machine.APIServer) && !h.RunsDockerPods()
}

func (p *planner) apiServerIsStarting() bool {
	return slices.ContainsFunc(p.Wanted(config.Node.IsControlPlane), func(h *Host) bool {
		return p.laneTaken(Lane{h.Node.Address, machine.APIServer})
	})
}
