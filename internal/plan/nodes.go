package plan

import (
	"slices"
	"time"

	"rke/internal/pure/machine"
)

func nodeComponents() []string {
	return []string{machine.Containerd, machine.Kubelet, machine.KubeProxy}
}

const workerLabel = "node-role.kubernetes.io/worker"

// Registered reports whether the host's present kubelet has reported to the API. A Node that
// an earlier kubelet left Ready proves nothing. Both times are by the host's clock, so they
// cannot be compared if that was set back to before the kubelet's start, as can happen after a boot.
func (h *Host) Registered(n machine.Node, now time.Time) bool {
	started := h.Instances[machine.Kubelet].StartedAt.Truncate(time.Second)
	setBack := started.After(now.Add(h.Engine.ClockOffset + time.Minute))
	return n.Name != "" && (setBack || !n.Heartbeat.Before(started))
}

// mustBeReady also holds a node to a network that the user installed, if it had one before.
func (w *World) mustBeReady(h *Host) bool {
	return w.ExpectsReady() || w.API.WasReady[h.Name()] && !w.lostItsPods(h)
}

// lostItsPods reports whether the pods that made a node Ready may be gone.
func (w *World) lostItsPods(h *Host) bool {
	address := h.Node.Address
	restoring := w.Record.Etcd.Restore != nil
	return restoring || w.Run.Did(KillOrphans, address, "") || w.Run.Did(Prefetch, address, installing)
}

func (w *World) nodeIsUp(h *Host) bool {
	n := w.API.Nodes[h.Name()]
	return h.Registered(n, w.Now) && (n.Ready || !w.mustBeReady(h))
}

func (p *planner) reconcileNodes() {
	if !p.API.Known && len(p.APIHosts()) > 0 && p.hasStorageOrServers() {
		p.add(PhaseSync, Action{Kind: ReadAPI, Version: p.serial()}, "")
	}
	turns := p.pickNodeTurns()
	for _, h := range p.Wanted(AnyNode) {
		if h.changeable() && !h.RunsDockerPods() {
			p.reconcileNode(h, turns[h])
		}
	}
	if h := p.nextToConvert(turns); h != nil {
		p.convert(h)
	}
}

func (p *planner) hasStorageOrServers() bool {
	return p.Config.ExternalEtcd() || p.etcd.Quorum() && p.Record.Etcd.ClusterID != 0
}

func (p *planner) pickNodeTurns() map[*Host]bool {
	if !p.API.Known || p.etcdBusy || !p.controlPlaneSettled() {
		return nil
	}
	upgrading := p.changesVersion(machine.Kubelet)
	if upgrading && !p.requireAPIServersUpgraded() {
		return nil
	}
	hosts := p.Wanted(AnyNode)
	// Pods keep running through a plain restart, so a host that is down need not hold that up.
	if !upgrading && !p.Config.UpgradeStrategy.Drain && !p.Record.Takeover.Converting {
		hosts = slices.DeleteFunc(hosts, func(h *Host) bool { return !h.Usable() })
	}
	inService := func(h *Host) bool {
		n := p.API.Nodes[h.Name()]
		inUse := !n.CordonedByUs && !p.Run.isBusy(nodeLane(h.Name()))
		switch {
		case h.Skipped:
			return n.Ready
		case h.RunsDockerPods():
			return inUse && h.Usable() && n.Ready && h.running(machine.Kubelet)
		}
		return inUse && p.serving(h, nodeComponents()...) && p.nodeIsUp(h)
	}
	outdated := func(h *Host) bool { return !h.settled(nodeComponents()...) }
	// Hosts that also hold etcd or the control plane go first, and singly.
	budget, _ := p.budgets()
	goesFirst := func(h *Host) bool { return EtcdOrControlPlane(h.Node) && outdated(h) }
	if slices.ContainsFunc(hosts, func(h *Host) bool { return h.changeable() && goesFirst(h) }) {
		return p.pickTurns(hosts, 1, inService, goesFirst)
	}
	return p.pickTurns(hosts, budget, inService, outdated)
}

// apiServerLags reports whether a client of the wanted version would be a minor ahead of the host's API server.
func (w *World) apiServerLags(h *Host) bool {
	v, runs := h.Runs(machine.APIServer)
	return runs && h.Usable() && !h.Departed && v.Minor < w.Config.Version().Minor
}

// requireAPIServersUpgraded holds back the rollout of the kubelets, and says so if --limit is the cause.
func (p *planner) requireAPIServersUpgraded() bool {
	if slices.ContainsFunc(p.lagging, isFrozen) {
		p.block("no kubelet was upgraded, because the API servers go first. "+
			"Run `rke up` without --limit, or with these in it: %s",
			Labels(p.lagging))
	}
	return len(p.lagging) == 0
}

// installing names the Prefetch that gives a new runtime a head start.
const installing = "new"

func (p *planner) reconcileNode(h *Host, turn bool) {
	address := h.Node.Address
	n := p.API.Nodes[h.Name()]
	if p.mayHaveDockerPods(h) {
		p.add(PhaseWorker, Action{Kind: RemoveDockerPods, Host: address}, converting)
		return
	}
	if h.Disk.System.OrphanPods && !p.Run.Did(KillOrphans, address, "") {
		p.remove(PhaseWorker, h, machine.Kubelet, "its pods' files are gone")
		p.remove(PhaseWorker, h, machine.Containerd, "its pods' files are gone")
		if !h.Has(machine.Kubelet) && !h.Has(machine.Containerd) {
			p.add(PhaseWorker, Action{Kind: KillOrphans, Host: address}, "pods still run whose files are gone")
		}
		return
	}
	restartIsDue := turn && p.serving(h, machine.Containerd, machine.Kubelet) &&
		!h.settled(machine.Containerd, machine.Kubelet)
	mustDrain := restartIsDue && p.Config.UpgradeStrategy.Drain && n.Ready
	if mustDrain && !p.ensureDrained(h, "its kubelet or runtime is about to restart") {
		return
	}
	p.bringUp(PhaseWorker, h, machine.Containerd, turn)
	if !p.serving(h, machine.Containerd) {
		return
	}
	newRuntime := !h.Has(machine.Kubelet) && p.Run.Did(Start, address, machine.Containerd)
	if newRuntime && !p.Run.Did(Prefetch, address, installing) {
		p.add(PhaseImages, Action{Kind: Prefetch, Host: address, Name: installing}, "pods will need them")
	}
	if !p.reachesAPI(h) || p.nameIsTaken(h) {
		return
	}
	p.bringUp(PhaseWorker, h, machine.Kubelet, turn && h.settled(machine.Containerd))
	if !p.API.Known || !p.serving(h, machine.Kubelet) {
		return
	}
	if !h.Registered(n, p.Now) {
		p.nodeStep(AwaitRegistered, h, "")
		return
	}
	p.bringUp(PhaseWorker, h, machine.KubeProxy, turn && h.settled(machine.Containerd, machine.Kubelet))
	switch {
	case !n.Matches(h.Want.Meta):
		losesWorkerRole := n.Labels[workerLabel] != "" && !h.Node.IsWorker()
		if !losesWorkerRole || !n.Ready || p.ensureDrained(h, "it is no longer a worker") {
			p.nodeStep(SyncNode, h, "its labels, annotations or taints differ from cluster.yml")
		}
	case !p.nodeIsUp(h):
		if !p.Run.Halted() {
			p.nodeStep(AwaitReady, h, n.NotReadyReason)
		}
	case n.CordonedByUs && h.settled(nodeComponents()...) && p.serving(h, nodeComponents()...):
		p.nodeStep(Uncordon, h, "it is up to date and ready")
	}
}

// reachesAPI holds a kubelet back until it can register at once, with a server that is not older.
func (p *planner) reachesAPI(h *Host) bool {
	return len(p.lagging) == 0 && (h.Healthy(machine.APIServer) || h.Healthy(machine.APIProxy))
}

func (p *planner) nodeStep(kind Kind, h *Host, reason string) {
	phase := PhaseWorker
	if kind == SyncNode {
		phase = PhaseSync
	}
	p.add(phase, Action{Kind: kind, Host: h.Node.Address, Name: h.Name()}, reason)
}

// ensureDrained reports whether the node was drained in this run, and drains it if not.
func (p *planner) ensureDrained(h *Host, reason string) bool {
	if p.Run.Did(Drain, h.Node.Address, h.Name()) {
		return true
	}
	p.nodeStep(Drain, h, reason)
	return false
}

// nodesSettled reports whether every host within reach runs what it should and is up.
func (p *planner) nodesSettled(except func(*Host) bool) bool {
	return p.API.Known && !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		if !h.changeable() || except(h) {
			return false
		}
		return !h.settled(nodeComponents()...) || !p.serving(h, nodeComponents()...) || !p.nodeIsUp(h)
	})
}
