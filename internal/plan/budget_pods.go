package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// Occupancy is what was found on the nodes of NodesToEmpty.
type Occupancy struct {
	Nodes map[string]machine.Occupants
	Err   error
}

// NodesToEmpty are the Nodes that cluster.yml would have drained.
func (w *World) NodesToEmpty() (names []string) {
	for _, h := range w.Hosts {
		if w.drainIsAhead(h) != "" {
			names = append(names, h.runningName())
		}
	}
	return names
}

// drainIsAhead says why the host's node is going to be drained, or returns "".
func (w *World) drainIsAhead(h *Host) string {
	n := w.nodeOf(h)
	switch {
	case !w.API.Known || n.Name == "" || !h.changeable() || !h.Has(machine.Kubelet) || w.Record.Etcd.Restore != nil:
	case w.Request.Goal == GoalMaintain:
		if n.Ready && w.awaitsWork(h) {
			return underMaintenance
		}
	case h.Departed:
		if w.isLeaving(h) && h.running(machine.Kubelet) && !w.hasNamesake(h) {
			return leavesFile
		}
	case h.RunsDockerPods():
		return converting
	case h.replacesPods() != "":
		return h.replacesPods()
	case !n.Ready:
	case w.retires(h):
		return noLongerWorker
	case w.Config.UpgradeStrategy.Drain && h.outdated(machine.Containerd)+h.outdated(machine.Kubelet) != "":
		return restartsKubelet
	}
	return ""
}

// retires reports whether the host's pods leave it for good.
func (w *World) retires(h *Host) bool {
	return h.Departed || !h.Node.IsWorker() && w.nodeOf(h).Labels[workerLabel] != ""
}

// impossibleDrain refuses a change that would stop half done, while nothing of it is recorded. After that the
// cluster may need repairs, and only the drain itself is held back.
func (p *planner) impossibleDrain() error {
	begins := p.Record.FromRKE1 || p.UpgradeAhead() || p.shared.unrecorded
	if !begins || p.Record.Etcd.Stage != record.Formed || len(p.Occupancy.Nodes) == 0 && p.Occupancy.Err == nil {
		return nil
	}
	var lines []string
	for _, h := range p.Hosts {
		if reason := p.drainIsAhead(h); reason != "" {
			lines = append(lines, p.drainObstacles(h, reason, p.Record.FromRKE1 || p.UpgradeAhead())...)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(slices.Compact(lines), "\n"))
}

// ensureDrainsJudged holds back what cannot be taken back until impossibleDrain has had its say, which takes the
// API. One that is known to be down is not waited for, since the change may be its cure.
func (p *planner) ensureDrainsJudged() bool {
	if p.API.Known {
		return p.ensureOccupancyRead()
	}
	if read := (Action{Kind: ReadAPI, Version: p.serial()}); len(p.apiHosts) > 0 {
		p.add(PhaseSync, read, "")
		return false
	}
	waits := false
	for _, h := range p.Hosts {
		waits = h.Has(machine.APIServer) && p.awaitRecovery(PhaseControlPlane, h, machine.APIServer) || waits
	}
	return !waits
}

// ensureOccupancyRead covers the drains that were not in sight when the run began.
func (p *planner) ensureOccupancyRead() bool {
	unread := slices.DeleteFunc(p.NodesToEmpty(), p.knowsOccupants)
	read := len(unread) == 0 && (p.Needs.Read || !p.AsksForNeeds())
	if !read {
		p.add(PhaseSync, Action{Kind: ReadOccupancy, Version: strings.Join(unread, ",")}, "")
	}
	return read
}

func (w *World) knowsOccupants(node string) bool {
	_, known := w.Occupancy.Nodes[node]
	return known || w.Occupancy.Err != nil
}

func (p *planner) canDrain(h *Host) bool {
	reason := p.drainIsAhead(h)
	if reason == "" {
		return true
	} else if !p.knowsOccupants(h.runningName()) {
		return false
	}
	obstacles := p.drainObstacles(h, reason, false)
	for _, obstacle := range obstacles {
		p.blockOnce(obstacle)
	}
	return len(obstacles) == 0
}

// drainObstacles leave out a budget that is only used up for now, unless the change cannot be taken back.
func (w *World) drainObstacles(h *Host, reason string, irreversible bool) (lines []string) {
	if err := w.Occupancy.Err; err != nil {
		return []string{fmt.Sprintf("cannot tell whether the nodes can be drained: %v", err)}
	}
	name := h.runningName()
	found, policy := w.OccupantsOf(h), w.drainPolicy(h)
	if name != h.Name() && !h.Departed && len(found.Volumes) > 0 {
		return []string{fmt.Sprintf("node %s cannot become %s, because these volumes are tied to its name: %s. "+
			"Keep the name with `hostname_override: %[1]s`, or move their data and delete them",
			name, h.Name(), someOf(found.Volumes))}
	}
	note := func(stops bool, pods []string, why, remedy string) {
		if stops && len(pods) > 0 {
			lines = append(lines, fmt.Sprintf("node %s has to be drained (%s), but %s: %s. %s",
				name, reason, why, someOf(pods), remedy))
		}
	}
	const set = "set upgrade_strategy.node_drain_input."
	note(true, found.Protected, "a disruption budget allows no eviction of these pods",
		"Add replicas, or relax the budget")
	note(irreversible, found.Held, "a disruption budget allows no eviction of these pods at present",
		"Mend their unready replicas, or relax the budget")
	note(!policy.Force, found.Unmanaged, "these pods have no controller", "Delete them, or "+set+"force")
	note(!policy.DeleteLocalData && !policy.RestartInPlace, found.WithLocalData, "these pods have emptyDir data",
		"Delete them, or "+set+"delete_local_data")
	note(policy.RestartInPlace, found.WithLocalData, "these pods have emptyDir data, and are never restarted",
		"Let them finish, or "+set+"delete_local_data")
	note(policy.RestartInPlace, found.Crowded,
		"these pods would restart together to keep their emptyDir data, which their budget never allows",
		"Relax the budget, spread them over the nodes, or "+set+"delete_local_data")
	note(!policy.IgnoreDaemonSets, found.OfDaemonSets, "these pods are of DaemonSets",
		"To leave them in place, "+set+"ignore_daemonsets")
	return lines
}

// OccupantsOf lists a pod that will restart in place as Restartable alone, and no other pod there.
func (w *World) OccupantsOf(h *Host) machine.Occupants {
	found := w.Occupancy.Nodes[h.runningName()]
	if !w.drainPolicy(h).RestartInPlace {
		found.Restartable = nil
	}
	stays := func(pod string) bool { return slices.Contains(found.Restartable, pod) }
	found.Unmanaged = slices.DeleteFunc(slices.Clone(found.Unmanaged), stays)
	found.WithLocalData = slices.DeleteFunc(slices.Clone(found.WithLocalData), stays)
	return found
}

func someOf(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// podsHaveSomewhereToGo lets nodes retire one at a time, after their successors have joined. A new host that
// cannot be reached may be a mistyped address of the very host that seems to have left.
func (p *planner) podsHaveSomewhereToGo(leaving *Host) bool {
	if p.retiring != nil {
		return p.retiring == leaving
	}
	for _, h := range p.Wanted(AnyNode) {
		n := p.nodeOf(h)
		joins := n.Name == "" || h.Node.IsWorker() && n.Labels[workerLabel] == ""
		if !h.Usable() && !h.Skipped && (joins || h.Name() == leaving.Name()) {
			p.blockOnce(fmt.Sprintf("%s was not drained, because the new host %s has not joined",
				leaving.Label(), h.Label()))
			return false
		}
	}
	waiting := func(h *Host) bool {
		n := p.nodeOf(h)
		return h.changeable() && !p.nameIsTaken(h) && (n.Labels[workerLabel] == "" || n.CordonedByUs || !p.nodeIsUp(h))
	}
	drains := func(s Step) bool { return s.Kind == Drain && s.Host != leaving.Node.Address }
	if p.Run.Halted() || p.Run.anyBusy(drains) || slices.ContainsFunc(p.Steps, drains) ||
		slices.ContainsFunc(p.Wanted(config.Node.IsWorker), waiting) {
		return false
	}
	p.retiring = leaving
	return true
}

// canSpareNode keeps a Node whose name a machine of the cluster runs under, or may.
func (p *planner) canSpareNode(name string) bool {
	moved := slices.ContainsFunc(p.Hosts, func(h *Host) bool { return h.Name() == name && p.movedAway(h) })
	return !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		_, hasOwnNode := p.API.Nodes[h.Name()]
		return h.Usable() && h.Has(machine.Kubelet) && h.runningName() == name || !h.Seen() && moved && !hasOwnNode
	})
}
