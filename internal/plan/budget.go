package plan

import (
	"fmt"
	"slices"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// affords is the second gate: can the cluster spare what this step takes down? Rules say what is due and in which
// order, and only this says how much at once. A yes reserves the host's turn for the rest of the decision, so a rule
// may ask before it prepares the step.
func (p *planner) affords(a Action) bool {
	h, outage := p.Host(a.Host), a.TakesDown()
	// A removal and a restore are asked for in order to stop everything, and what another cluster runs is not ours.
	serves := p.Record.Etcd.Stage == record.Formed && (h == nil || h.Foreign == "" && !p.fenced(h))
	if outage == 0 || a.Erases() || !serves || p.gateOff == budgetGate {
		return true
	}
	switch {
	case outage&EtcdVote != 0 && !p.canSpareVote(a, h):
		return false
	case a.Kind == DeleteNode:
		return p.canSpareNode(a.Name)
	case h == nil || outage == EtcdVote || !h.runs(a):
		return true
	case a.Kind == Drain && !p.canDrain(h):
		return false
	case a.Kind == Drain && p.retires(h):
		return p.podsHaveSomewhereToGo(h)
	// Clearing kube-proxy's rules can interrupt a node that stays, so that takes its turn.
	case h.Departed || a.Kind == RemoveContainer && !h.Wants(a.Name) && a.Name != machine.KubeProxy:
		return outage&APIServer == 0 || !h.running(machine.APIServer) || p.hasStayingAPI()
	}
	pools := p.poolsOf(outage)
	if slices.ContainsFunc(pools, func(group *pool) bool { return !p.hasRoom(group, a, h) }) {
		return false
	}
	for _, group := range pools {
		group.out[h], group.granted[h] = true, true
	}
	return true
}

// runs is false if Docker says that what the step would take down is down already. That is knowledge, unlike a probe.
func (h *Host) runs(a Action) bool {
	switch {
	case a.TakesDown()&(NodeAgents|Pods) != 0 && h.Disk.System.OrphanPods && a.Kind != Drain && a.Kind != Start:
		return false
	case a.Kind == Start || a.Kind == RemoveContainer:
		return h.running(a.Name)
	case a.Kind == RemoveDockerPods:
		return h.Has(machine.Kubelet)
	case a.Kind == RenameNode:
		return h.running(machine.Kubelet)
	}
	return true
}

// hasRoom judges a step on one of a pool's hosts.
func (p *planner) hasRoom(group *pool, a Action, h *Host) bool {
	if group.granted[h] {
		return true
	}
	component := group.subject(a, h)
	progress := p.progressOf(group, component)
	limit, begun := group.limitFor(h), group.begun(h)
	trying, failed := others(h, progress.unproven, group.granted, group.underWay), others(h, progress.failed)
	if begun {
		// It may be waiting for an edit to be undone, which a host that is sick by itself must not hold up.
		untouched := func(other *Host) bool { return !group.underWay[other] && !group.granted[other] }
		trying = slices.DeleteFunc(others(h, progress.unproven, group.granted), untouched)
		failed = slices.DeleteFunc(failed, untouched)
	}
	if !progress.proven {
		limit = 1 // a change that has yet to work anywhere is tried on one host
	}
	out := others(h, group.out)
	if group.countsAbsent || a.TakesDown()&Pods != 0 {
		out = others(h, group.out, group.absent)
	}
	switch {
	case a.Kind == Start && progress.proven && !h.Healthy(component) && p.knownDown(h, component):
		return true // it has nothing to lose
	case len(failed) > 0:
		return false
	case len(trying) >= limit:
		return p.withhold(a, "the change has yet to work on "+p.culprits(trying))
	case begun || p.knownDown(h, component):
		return true
	case p.pulling || p.Run.Halted():
		return false
	case len(group.inherited) > 0:
		return p.withhold(a, "the change has yet to work on "+p.culprits(group.inherited))
	case group.isLast(h):
		return p.withhold(a, "no other is reachable")
	case len(out) >= group.limit:
		return p.withhold(a, fmt.Sprintf("at most %d may be out of service, and these are: %s",
			group.limit, p.culprits(out)))
	case group.goesSingly(h) && slices.ContainsFunc(out, group.goesSingly):
		return p.withhold(a, "the nodes of etcd and control plane hosts go singly, and these are out of service: "+
			p.culprits(only(out, group.goesSingly)))
	}
	return true
}

// others lists the hosts of these sets but h, in no order.
func others(h *Host, sets ...map[*Host]bool) []*Host {
	var hosts []*Host
	for i, set := range sets {
		for other := range set {
			has := func(earlier map[*Host]bool) bool { return earlier[other] }
			if other != h && !slices.ContainsFunc(sets[:i], has) {
				hosts = append(hosts, other)
			}
		}
	}
	return hosts
}

// culprits lists hosts for withhold, unless that has its reason: in a large cluster it is asked for most hosts.
func (p *planner) culprits(hosts []*Host) string {
	if p.withheld != "" {
		return ""
	}
	return Labels(slices.SortedFunc(slices.Values(hosts), byName))
}

// withhold keeps the first reason for a no, in case nothing else is left to do. It returns false.
func (p *planner) withhold(a Action, reason string) bool {
	if p.withheld == "" {
		p.withheld = fmt.Sprintf("%q was held back, because %s", p.Describe(Step{Action: a}), reason)
	}
	return false
}

// knownDown reports whether more than one failed probe says that a component does not serve.
func (p *planner) knownDown(h *Host, name string) bool {
	if n := p.nodeOf(h); isPartOfNode(name) && p.API.Known && n.Name != "" && (!n.Ready || n.Pressure != "") {
		return true
	}
	return isPartOfNode(name) && p.staysSilent(h) || !h.Healthy(name) && !p.mayRecover(h, name)
}

// registrationChance is for a kubelet that is due to restart, which may be its cure, as with an expired certificate.
func registrationChance(h *Host) Action {
	return Action{Kind: AwaitRegistered, Host: h.Node.Address, Name: h.Name(), Form: secondChance}
}

// staysSilent reports whether a kubelet has let that chance pass. Its Node may still say Ready.
func (p *planner) staysSilent(h *Host) bool {
	return p.Run.failed[registrationChance(h)] && !p.Run.Did(Start, h.Node.Address, machine.Kubelet)
}

func isPartOfNode(name string) bool {
	return name == machine.APIProxy || slices.Contains(nodeComponents(), name)
}

// secondChance is the form of a short wait that may end in vain.
const secondChance = "second-chance"

func recoveryWait(h *Host, name string) Action {
	return Action{Kind: AwaitComponent, Host: h.Node.Address, Name: name, Form: secondChance}
}

// mayRecover reports whether a component that failed its probe runs, and has not been waited for in vain.
func (p *planner) mayRecover(h *Host, name string) bool {
	const chances = 3
	wait := recoveryWait(h, name)
	failed := p.Run.failed[wait] || p.Run.failedAt(AwaitComponent, wait.Host, name)
	spent := failed || p.Run.done[wait] >= chances || p.Run.Did(Start, wait.Host, name)
	if name == machine.APIServer && !p.Config.ExternalEtcd() {
		spent = spent || !p.etcd.listedBy(h, stayingVoter) || p.Run.Did(AwaitQuorum, "", "")
	}
	return h.Usable() && h.running(name) && !h.Healthy(name) && !spent
}

// awaitRecovery plans a wait for a component that may only be slow, and reports whether it did.
// A restart of etcd or a busy moment does that to several at once.
func (p *planner) awaitRecovery(phase Phase, h *Host, name string) bool {
	waits := !h.Healthy(name) && !p.knownDown(h, name)
	if waits {
		p.add(phase, recoveryWait(h, name), h.Problems[name])
	}
	return waits
}
