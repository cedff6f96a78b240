package plan

import (
	"errors"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// Boot tells one run of the host's system from the next.
func (h *Host) Boot() string { return h.Disk.System.BootID + " " + h.Disk.System.InitStarted }

// wholeHost is what a command or a reboot may take down.
func wholeHost(a Action) Outage {
	outage := Pods
	if strings.Contains(a.Form, config.RoleEtcd) {
		outage |= EtcdVote
	}
	if strings.Contains(a.Form, config.RoleControlPlane) {
		outage |= APIServer
	}
	return outage
}

func workOn(kind Kind, h *Host) Action {
	return Action{Kind: kind, Host: h.Node.Address, Form: strings.Join(h.Node.Role, ",")}
}

// workIsDone reports whether the record says that the command, if there is one, need not be run again.
func (w *World) workIsDone(h *Host) bool {
	round := w.Round()
	return round != nil && round.Boots[h.Node.Address] != ""
}

// rebootIsDue goes by the boot, so that a rerun neither repeats a reboot nor misses one.
func (w *World) rebootIsDue(h *Host) bool {
	return w.Request.Task.Reboot && (!w.workIsDone(h) || w.Round().Boots[h.Node.Address] == h.Boot())
}

// awaitsWork reports whether the round has yet to disturb the host.
func (w *World) awaitsWork(h *Host) bool {
	round, asks := w.Round(), true
	if round != nil {
		asks = slices.Contains(round.Left, h.Node.Address)
	} else if answer, answered := w.AsksForReboot[h.Node.Address]; answered {
		asks = answer
	}
	return asks && !w.Request.Task.isEmpty() && (!w.workIsDone(h) || w.rebootIsDue(h))
}

// hasTurn reports whether a host is out of service for the round, by this run or an earlier one.
func (p *planner) hasTurn(h *Host) bool {
	round := p.Round()
	if p.Request.Goal != GoalMaintain || round == nil {
		return false
	}
	n, address := p.nodeOf(h), h.Node.Address
	busy := p.Run.isBusy(nodeLane(h.runningName())) || p.Run.isBusy(turnLane(Action{Host: address}))
	begun := busy || p.workIsDone(h) || n.CordonedByUs || n.Trial != nil || p.Run.done[workOn(RunCommand, h)] > 0
	return begun && slices.Contains(round.Left, address)
}

// takeTurn plans the host's next step.
func (p *planner) takeTurn(h *Host) {
	address, task := h.Node.Address, p.Request.Task
	command, reboot := workOn(RunCommand, h), workOn(Reboot, h)
	failed := func(s Step) bool { return s.Host == address && !s.Optional() }
	boot := p.Round().Boots[address]
	wasAway := func(boot string) bool {
		return !h.Seen() || p.Run.done[Action{Kind: AwaitReturn, Host: address, Version: boot}] > 0
	}
	switch {
	case p.Run.anyBusy(func(s Step) bool { return s.Host == address }) || p.Run.anyFailed(failed):
	case !p.workIsDone(h) && task.Command != "" && p.Run.done[command] == 0:
		if p.ensureEmptied(h, command) {
			p.add(PhaseMaintain, command, "--run")
		}
	case !p.workIsDone(h):
		// A command may have restarted Docker, and the boot has to be known before the reboot is asked for.
		if task.Command == "" && p.ensureEmptied(h, reboot) || task.Command != "" && p.ensureBack(h, "") {
			p.save(amendWorkDone, address, "a rerun goes on from here")
		}
	case task.Reboot && (p.Run.done[reboot] > 0 || wasAway(boot)) && !p.ensureBack(h, boot):
	case wasAway("") && !p.ensureBack(h, ""):
	case p.rebootIsDue(h):
		if p.ensureEmptied(h, reboot) {
			p.add(PhaseMaintain, reboot, "--reboot")
		}
	case p.ensureInService(h):
		p.save(amendHostDone, address, "it is back in service")
	}
}

// ensureEmptied reports whether nothing relies on the host any more. Nothing is begun unless the cluster can afford
// the work that it is for.
func (p *planner) ensureEmptied(h *Host, work Action) bool {
	// The command may have restarted all that the host runs.
	if p.workIsDone(h) && !p.ensureHealthy(h, machine.Etcd, machine.APIServer) {
		return false
	}
	if !p.ensureDrainsJudged() || !p.requireQuorum() {
		return false
	}
	if !p.affords(work) {
		return false
	}
	n := p.nodeOf(h)
	if n.Ready && n.Trial == nil {
		p.add(PhaseMaintain, Action{Kind: BeginTrial, Host: h.Node.Address, Name: n.Name}, "they have to come back")
		return false
	}
	// A node that is not Ready would finish no eviction.
	return p.ensureLeadMoved(h, work) && (!n.Ready || p.ensureDrained(h, underMaintenance))
}

// ensureLeadMoved prefers a host that has had its turn, so that the lead moves only once.
func (p *planner) ensureLeadMoved(h *Host, work Action) bool {
	m, isMember := p.etcd.on(h)
	canLead := func(other Member) bool { return stayingVoter(other) && other.ID != m.ID }
	successor, found := p.etcd.find(func(other Member) bool { return canLead(other) && !p.awaitsWork(other.Host) })
	if !found {
		successor, found = p.etcd.find(canLead)
	}
	move := Action{Kind: MoveLeader, Host: successor.address(), Member: successor.ID}
	move.Version = string(work.Kind) + " " + work.Host
	if !isMember || !m.Leads || !found || p.Run.done[move] > 0 {
		return true
	}
	p.add(PhaseMaintain, move, "the leader's host is to be maintained")
	return false
}

// ensureBack reads the host again, in a later boot than this one if one is given, and locks it again.
func (p *planner) ensureBack(h *Host, boot string) bool {
	wait := Action{Kind: AwaitReturn, Host: h.Node.Address, Version: boot}
	relock := Action{Kind: RetakeLock, Host: h.Node.Address, Version: boot}
	switch {
	case p.Run.done[wait] == 0 || !h.Seen():
		p.add(PhaseMaintain, wait, "")
	case EtcdOrControlPlane(h.Node) && p.Run.done[relock] == 0:
		p.add(PhaseMaintain, relock, "its lock may have ended")
	default:
		return true
	}
	return false
}

func predictReturn(_ *World, s Step, h *Host) error {
	if !h.Seen() {
		return errors.New("what follows depends on how it comes back")
	}
	if s.Version != "" {
		h.Disk.System.InitStarted += " and again"
	}
	return nil
}

// ensureHealthy waits for the components one by one, since each needs those before it.
func (p *planner) ensureHealthy(h *Host, names ...string) bool {
	for _, name := range names {
		if h.Has(name) && !h.Healthy(name) {
			p.await(PhaseMaintain, h, name)
			return false
		}
	}
	return true
}

func (p *planner) ensureInService(h *Host) bool {
	if !p.ensureHealthy(h, machine.Etcd, machine.APIServer, machine.APIProxy) ||
		!p.ensureHealthy(h, machine.Components()...) {
		return false
	}
	switch n := p.nodeOf(h); {
	case !p.API.Known:
		p.add(PhaseMaintain, Action{Kind: ReadAPI, Version: p.serial()}, "")
	case !h.Registered(n, p.Now):
		p.nodeStep(AwaitRegistered, h, "")
	case !p.nodeIsUp(h):
		p.nodeStep(AwaitReady, h, n.NotReadyReason)
	case n.CordonedByUs:
		p.nodeStep(Uncordon, h, "it is back")
	case n.Trial != nil:
		p.nodeStep(EndTrial, h, "it was maintained")
	default:
		return true
	}
	return false
}

// HostsToReread are those whose health the budget needs afresh after a step: a round lasts for hours.
func (w *World) HostsToReread(s Step) []*Host {
	h := w.Host(s.Host)
	if w.Request.Goal != GoalMaintain || h == nil || !EtcdOrControlPlane(h.Node) ||
		!slices.Contains([]Kind{Drain, AwaitReturn, MoveLeader, EndTrial}, s.Kind) {
		return nil
	}
	return only(w.Wanted(EtcdOrControlPlane), func(other *Host) bool { return other.Seen() })
}
