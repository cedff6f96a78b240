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
	return restoring || w.Run.Did(KillOrphans, address, "") || w.Run.Did(StopPods, address, "") ||
		w.Run.Did(Prefetch, address, installing)
}

func (w *World) nodeIsUp(h *Host) bool {
	n := w.nodeOf(h)
	return h.Registered(n, w.Now) && (n.Ready || !w.mustBeReady(h))
}

func (p *planner) reconcileNodes() {
	if !p.API.Known && len(p.APIHosts()) > 0 && p.hasStorageOrServers() {
		p.add(PhaseSync, Action{Kind: ReadAPI, Version: p.serial()}, "")
	}
	if p.apiStaysUp() {
		p.ensureOccupancyRead()
	}
	due := p.nodesDue()
	for _, h := range p.Wanted(AnyNode) {
		if h.changeable() && !h.RunsDockerPods() {
			p.reconcileNode(h, due(h))
		}
	}
	if h := p.nextToConvert(due); h != nil {
		p.convert(h)
	}
}

func (p *planner) hasStorageOrServers() bool {
	return p.Config.ExternalEtcd() || p.etcd.Quorum() && p.Record.Etcd.ClusterID != 0
}

// nodesDue tells the hosts whose healthy node components may be restarted, as far as the order of things goes.
func (p *planner) nodesDue() func(*Host) bool {
	if !p.API.Known || p.etcdBusy || !p.controlPlaneSettled() ||
		p.changesVersion(machine.Kubelet) && !p.requireAPIServersUpgraded() {
		return func(*Host) bool { return false }
	}
	// Hosts that also hold etcd or the control plane go first.
	othersWait := slices.ContainsFunc(p.Wanted(EtcdOrControlPlane), func(h *Host) bool {
		return h.changeable() && !h.settled(nodeComponents()...) && !p.nameIsTaken(h)
	})
	return func(h *Host) bool { return !othersWait || EtcdOrControlPlane(h.Node) || !p.nodeServes(h) }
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

// Why a node is drained.
const (
	leavesFile      = "it is no longer in cluster.yml"
	noLongerWorker  = "it is no longer a worker"
	restartsKubelet = "its kubelet or runtime is about to restart"
)

func (p *planner) reconcileNode(h *Host, due bool) {
	address := h.Node.Address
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
	if !p.ensurePodsReplaced(h, due) {
		return
	}
	turn := due && p.ensureReadyForRestart(h)
	p.bringUp(PhaseWorker, h, machine.Containerd, turn)
	if !p.serving(h, machine.Containerd) || !p.ensureImagesSent(h) {
		return
	}
	newRuntime := !h.Has(machine.Kubelet) && p.Run.Did(Start, address, machine.Containerd)
	if newRuntime && !p.Run.Did(Prefetch, address, installing) {
		p.add(PhaseImages, Action{Kind: Prefetch, Host: address, Name: installing}, "pods will need them")
	}
	if !p.reachesAPI(h) || p.nameIsTaken(h) || !p.ensureImagesBeforeKubelet(h) {
		return
	}
	p.bringUp(PhaseWorker, h, machine.Kubelet, turn && h.settled(machine.Containerd))
	if !p.API.Known || !p.serving(h, machine.Kubelet) {
		return
	}
	if !h.Registered(p.nodeOf(h), p.Now) {
		if h.outdated(machine.Kubelet) == "" {
			p.nodeStep(AwaitRegistered, h, "")
		} else {
			p.add(PhaseWorker, registrationChance(h), "")
		}
		return
	}
	p.bringUp(PhaseWorker, h, machine.KubeProxy, due && h.settled(machine.Containerd, machine.Kubelet))
	p.reconcileNodeObject(h)
}

// ensureReadyForRestart reports whether an outdated kubelet or runtime may restart: the node has its turn, is on
// trial, and is drained if the file asks for that.
func (p *planner) ensureReadyForRestart(h *Host) bool {
	first := machine.Containerd
	if h.outdated(first) == "" {
		first = machine.Kubelet
	}
	n := p.nodeOf(h)
	switch {
	case h.outdated(first) == "" || !n.Ready || !h.running(machine.Kubelet) || !h.running(machine.Containerd),
		p.staysSilent(h):
		return true
	case !p.serving(h, machine.Containerd, machine.Kubelet):
		if first == machine.Containerd && !p.laneTaken(Lane{h.Node.Address, machine.Kubelet}) {
			p.awaitRecovery(PhaseWorker, h, machine.Kubelet)
		}
		return p.knownDown(h, machine.Kubelet)
	case p.Config.UpgradeStrategy.Drain:
		return p.affords(drainOf(h)) && p.ensureOnTrial(h) && p.ensureDrained(h, restartsKubelet)
	}
	return p.affords(startOf(h, first)) && p.ensureOnTrial(h)
}

func (p *planner) reconcileNodeObject(h *Host) {
	switch n := p.nodeOf(h); {
	case !n.Matches(h.Want.Meta):
		if !p.retires(h) || !n.Ready || p.ensureDrained(h, noLongerWorker) {
			p.nodeStep(SyncNode, h, "its labels, annotations or taints differ from cluster.yml")
		}
	case !p.ensureRouted(h):
	case !p.nodeIsUp(h):
		if !p.Run.Halted() {
			p.nodeStep(AwaitReady, h, n.NotReadyReason)
		}
	case !h.settled(nodeComponents()...) || !p.serving(h, nodeComponents()...):
	case n.CordonedByUs:
		p.nodeStep(Uncordon, h, "it is up to date and ready")
	case n.Trial != nil:
		p.nodeStep(EndTrial, h, "it was changed")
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

func drainOf(h *Host) Action { return Action{Kind: Drain, Host: h.Node.Address, Name: h.runningName()} }

// ensureDrained reports whether the node was drained in this run, and drains it if not.
func (p *planner) ensureDrained(h *Host, reason string) bool {
	if p.Run.done[drainOf(h)] > 0 {
		return true
	}
	p.add(PhaseWorker, drainOf(h), reason)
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
