package plan

import (
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// A pool is hosts that stand in for each other, of which only so many may be out of service.
type pool struct {
	components []string
	hosts      []*Host
	limit      int
	// out are the hosts that do not serve, and absent those that could not be read.
	out, absent map[*Host]bool
	// countsAbsent is unset for a plain restart, which pods outlive.
	countsAbsent bool
	// granted have their turn in this decision, and underWay bear the marks of one.
	granted, underWay map[*Host]bool
	// inherited are on trial since an earlier run, which may have stopped for them.
	inherited []*Host
	// last, if set, is the only one within reach.
	last     *Host
	progress map[string]progress
}

func (p *planner) poolsOf(outage Outage) (pools []*pool) {
	if outage&APIServer != 0 {
		outage |= Controllers // they share the host's turn
	}
	if outage&Pods != 0 {
		outage |= NodeAgents
	}
	if p.pools == nil {
		p.pools = map[Outage]*pool{}
	}
	for _, part := range []Outage{APIServer, Controllers, APIProxy, NodeAgents, AddressAgent} {
		if outage&part == 0 {
			continue
		}
		if p.pools[part] == nil {
			p.pools[part] = p.newPool(part)
		}
		pools = append(pools, p.pools[part])
	}
	return pools
}

func (p *planner) newPool(part Outage) *pool {
	group := &pool{
		out: map[*Host]bool{}, absent: map[*Host]bool{}, granted: map[*Host]bool{}, underWay: map[*Host]bool{},
		progress: map[string]progress{},
	}
	workers, controlPlane := 1, 1
	if !p.Record.Takeover.Converting {
		workers, controlPlane = p.Config.MaxUnavailable(len(p.Wanted(config.Node.IsWorker)), len(p.shared.apiServers))
		workers = max(workers, p.MinBatch)
	}
	serves := func(h *Host) bool { return p.serving(h, group.components...) }
	switch part {
	case APIProxy:
		group.components, group.limit = []string{machine.APIProxy}, workers
		group.hosts = only(p.Hosts, usesAPIProxy)
	case AddressAgent:
		group.components, group.limit = []string{machine.VirtualIP}, 1
		group.hosts = only(p.Hosts, func(h *Host) bool { return h.Has(machine.VirtualIP) })
	case NodeAgents:
		group.components, group.limit, group.hosts = nodeComponents(), workers, p.Wanted(AnyNode)
		group.countsAbsent = p.changesVersion(machine.Kubelet) || p.Record.Takeover.Converting
		serves = p.nodeServes
		p.findNodesUnderWay(group)
	default:
		group.components, group.hosts = controlPlaneComponents(), p.Wanted(config.Node.IsControlPlane)
		reachable := only(group.hosts, (*Host).Usable)
		group.limit, group.countsAbsent = max(1, min(controlPlane, len(reachable)-1)), p.upgradesControlPlane()
		if part == APIServer {
			group.components = []string{machine.APIServer}
			if len(group.hosts) > 1 && len(reachable) == 1 {
				group.last = reachable[0]
			}
		}
	}
	for _, h := range group.hosts {
		switch {
		case serves(h):
		case h.Usable():
			group.out[h] = true
		default:
			group.absent[h] = true
		}
	}
	return group
}

func (p *planner) findNodesUnderWay(group *pool) {
	for _, h := range only(group.hosts, (*Host).changeable) {
		n := p.nodeOf(h)
		step := p.Run.busy[nodeLane(h.runningName())]
		if n.CordonedByUs || n.Trial != nil || step.Kind == Drain || step.Kind == BeginTrial || p.hasTurn(h) {
			group.underWay[h] = true
		}
		if n.Trial != nil && !p.Run.Did(BeginTrial, h.Node.Address, n.Name) {
			group.inherited = append(group.inherited, h)
		}
	}
}

// nodeServes reports whether a node takes pods, with nothing being done to it.
func (p *planner) nodeServes(h *Host) bool {
	if p.hasTurn(h) {
		return false
	}
	n := p.nodeOf(h)
	inUse := !n.CordonedByUs && n.Trial == nil && n.Pressure == "" && !p.Run.isBusy(nodeLane(h.runningName()))
	switch {
	case h.Skipped:
		return inUse && n.Ready
	case h.RunsDockerPods():
		return inUse && h.Usable() && n.Ready && h.running(machine.Kubelet)
	}
	return inUse && p.serving(h, nodeComponents()...) && p.nodeIsUp(h)
}

func (g *pool) isOfNodes() bool { return slices.Contains(g.components, machine.Kubelet) }

func (g *pool) goesSingly(h *Host) bool { return g.isOfNodes() && EtcdOrControlPlane(h.Node) }

// limitFor is how many hosts may be trying a change when this one does.
func (g *pool) limitFor(h *Host) int {
	if g.goesSingly(h) {
		return 1
	}
	return g.limit
}

func (g *pool) begun(h *Host) bool  { return g.underWay[h] }
func (g *pool) isLast(h *Host) bool { return h == g.last }

// subject is the component whose change a step serves.
func (g *pool) subject(a Action, h *Host) string {
	if a.TakesDown()&Pods == 0 {
		return a.Name
	}
	if !h.RunsDockerPods() && h.outdated(machine.Kubelet) == "" {
		return machine.Containerd
	}
	return machine.Kubelet
}

// progress is how far the wanted form of one component has come in a pool.
type progress struct {
	// proven is set once it works somewhere: on a worker, if it is part of a node.
	proven bool
	// unproven run it, or are about to, and it has not been seen to work there.
	unproven map[*Host]bool
	// failed are where this run started it in vain.
	failed map[*Host]bool
}

func (p *planner) progressOf(group *pool, name string) progress {
	s, known := group.progress[name]
	if known {
		return s
	}
	s.unproven, s.failed = map[*Host]bool{}, map[*Host]bool{}
	for _, h := range group.hosts {
		if !h.Usable() || !h.Wants(name) {
			continue
		}
		address := h.Node.Address
		restarting := p.Run.busy[Lane{address, name}].Kind == Start
		switch {
		case !restarting && h.outdated(name) != "":
		case !restarting && p.works(h, name):
			s.proven = s.proven || !group.isOfNodes() || h.Node.IsWorker()
		case !h.Frozen:
			s.unproven[h] = true
		}
		if p.Run.Did(Start, address, name) && p.Run.failedAt(AwaitComponent, address, name) {
			s.failed[h] = true
		}
	}
	group.progress[name] = s
	return s
}

// works does not ask that a Node be Ready, which may take an add-on that follows the rollout.
func (p *planner) works(h *Host, name string) bool {
	if name != machine.Kubelet && name != machine.Containerd || !p.API.Known {
		return h.Healthy(name)
	}
	n := p.nodeOf(h)
	return h.Healthy(name) && n.Trial == nil && (name != machine.Kubelet || h.Registered(n, p.Now))
}
