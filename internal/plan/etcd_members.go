package plan

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/machine"
	"rke/internal/record"
	"rke/services"
)

// verdict is a membership rule's answer.
type verdict int

const (
	pass    verdict = iota // the rule does not apply
	acting                 // etcd is being changed, and the control plane's roll waits
	holding                // no later rule may apply, but other planes go on
)

// maxVoters is the size past which etcd slows down. Replacing hosts stays within it.
const maxVoters = 7

// maintainEtcd applies the first rule that matches, and reports whether etcd is being changed.
// The rules are in docs/architecture.md.
func (p *planner) maintainEtcd() bool {
	for _, rule := range []func() verdict{
		p.startStoppedMembers, p.stopAtAlarm, p.dropBadLearner, p.dropDeadLeaver, p.setAsideStaleData,
		p.stopAtStrangeData, p.seatLearner, p.awaitVoters, p.addMissingMember, p.dropLeaver, p.updateMember,
	} {
		if v := rule(); v != pass {
			return v == acting && !p.etcdFailed()
		}
	}
	return false
}

func (p *planner) etcdFailed() bool {
	return slices.ContainsFunc(p.Run.failures, func(f Failure) bool { return f.Step.Phase == PhaseEtcd && f.Step.Kind != AwaitQuorum }) &&
		!slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Phase == PhaseEtcd })
}

func (p *planner) memberStep(kind Kind, m Member, reason string) verdict {
	p.add(PhaseEtcd, Action{Kind: kind, Host: m.address(), Member: m.ID}, reason)
	return acting
}

func (p *planner) startStoppedMembers() verdict {
	if p.reviveMembers(true) {
		return acting
	}
	return pass
}

func (p *planner) stopAtAlarm() verdict {
	for _, alarm := range p.etcd.Alarms {
		m, _ := p.etcd.find(func(m Member) bool { return m.ID == alarm.MemberID })
		remedy := "Free space with `rke etcd defrag`; if the data itself is too large, first raise quota-backend-bytes"
		if alarm.Kind != "NOSPACE" {
			remedy = "Restore a snapshot with `rke etcd snapshot-restore`, or rebuild that member with `rke up --rebuild-etcd HOST`"
		}
		// Raising the quota and rebuilding the member are the cures, so they may go ahead.
		if alarm.Kind == "NOSPACE" && p.updateMember() == acting {
			return acting
		}
		if m.Leaving != "" || m.ID == 0 {
			continue
		}
		if p.etcd.count(func(m Member) bool { return !m.Healthy }) > 0 && p.awaitVoters() == acting {
			return acting
		}
		p.Refusal = fmt.Errorf("etcd has raised a %s alarm on %s and takes no writes. %s", alarm.Kind, m.Label(), remedy)
		return holding
	}
	return pass
}

func (p *planner) dropBadLearner() verdict {
	m, ok := p.etcd.find(func(m Member) bool { return m.Learner })
	if !ok {
		return pass
	}
	h := m.Host
	switch {
	case m.Leaving != "":
		return p.memberStep(RemoveMember, m, m.Leaving)
	case !h.changeable():
		return p.memberStep(RemoveMember, m, "it is a learner on a host that cannot be used")
	case p.learnerFailed(m):
		return p.memberStep(RemoveMember, m, "it failed to join")
	case m.Name != "" && !h.hasWAL() && (!h.running(machine.Etcd) || p.Run.done[p.learnerWait(m)] > 0):
		return p.memberStep(RemoveMember, m, "it lost its data while it was joining")
	}
	return pass
}

func (p *planner) learnerFailed(m Member) bool {
	return slices.ContainsFunc(p.Run.failures, func(f Failure) bool { return f.Step.Member == m.ID && f.Step.Kind != RemoveMember })
}

func (p *planner) learnerWait(m Member) Action {
	return Action{Kind: AwaitLearner, Host: m.address(), Member: m.ID, Version: m.Host.Instances[machine.Etcd].ID}
}

// dropDeadLeaver comes before any add, which etcd refuses while a voter is down.
func (p *planner) dropDeadLeaver() verdict {
	m, ok := p.etcd.find(func(m Member) bool {
		return !m.Learner && !m.Healthy && m.Leaving != "" && p.etcd.canLose(m) && !p.movedMember(m)
	})
	if !ok {
		return pass
	}
	return p.memberStep(RemoveMember, m, "it is down, and "+m.Leaving)
}

// movedMember reports whether a wanted host holds this member's data under another address.
func (p *planner) movedMember(m Member) bool {
	return slices.ContainsFunc(p.wantedEtcd(), func(h *Host) bool {
		wal, _, _ := h.WAL()
		return h != m.Host && p.holdsOurData(h) && wal.MemberID == m.ID && !p.Request.RebuildEtcd[h.Node.Address]
	})
}

func (p *planner) setAsideStaleData() verdict {
	for _, h := range p.Hosts {
		wal, _, hasWAL := h.WAL()
		m, isMember := p.etcd.on(h)
		_, listed := p.etcd.find(func(m Member) bool { return m.ID == wal.MemberID })
		reason := ""
		switch {
		case !h.changeable() || p.Run.failedAt(SetAside, h.Node.Address, ""):
		case h.Departed && p.twinOf(h) != nil:
		case hasWAL && slices.Contains(p.Record.Etcd.Retired, record.ID(wal.ClusterID)):
			reason = "its data is from before a restore"
		case p.holdsOurData(h) && !listed:
			reason = "it is no longer a member"
		case hasWAL && !p.holdsOurData(h) && !(isMember && !m.Learner) && p.Request.RebuildEtcd[h.Node.Address]:
			reason = "--rebuild-etcd names it"
		case !hasWAL && !isMember && h.Has(machine.Etcd):
			reason = "it is not a member"
		}
		if reason != "" {
			p.etcdStep(SetAside, h, reason)
			return acting
		}
	}
	return pass
}

func (p *planner) stopAtStrangeData() verdict {
	v := pass
	for _, h := range p.wantedEtcd() {
		wal, dir, ok := h.WAL()
		m, isMember := p.etcd.on(h)
		if !ok || !h.Usable() || p.holdsOurData(h) && isMember && m.ID == wal.MemberID || isMember && m.Leaving != "" {
			continue
		}
		v = holding
		p.block("%s holds member %x of etcd cluster %s in %s, which is not the member of cluster %s at %s. It was left alone. "+
			"If its internal_address changed, put that back. To set the data aside and join it afresh, run `rke up --rebuild-etcd %s`",
			h.Label(), wal.MemberID, record.ID(wal.ClusterID), dir, p.Record.Etcd.ClusterID, services.PeerURL(h.Node), h.Name())
	}
	return v
}

// seatLearner takes a learner from its first start to its promotion.
func (p *planner) seatLearner() verdict {
	m, ok := p.etcd.find(func(m Member) bool { return m.Learner })
	if !ok {
		return pass
	}
	h := m.Host
	form := h.Instances[machine.Etcd].Labels[machine.FormLabel]
	startAs := func(form, reason string) {
		a := Action{Kind: Start, Host: h.Node.Address, Name: machine.Etcd, Member: m.ID, Form: form}
		if p.Run.done[a] > 0 {
			p.add(PhaseEtcd, p.learnerWait(m), "it is not running")
		} else if p.placed(h, machine.Etcd) {
			p.add(PhaseEtcd, a, reason)
		}
	}
	switch running := h.running(machine.Etcd); {
	case !h.hasWAL() && !(running && form == services.FormJoiner):
		startAs(services.FormJoiner, "it joins as a learner")
	case running && (m.Name == "" || !h.hasWAL() || !h.Etcd.Answers) && (h.outdated(machine.Etcd) == "" || form == services.FormJoiner && !p.Run.Did(AwaitLearner, h.Node.Address, "") || !h.hasWAL()):
		p.add(PhaseEtcd, p.learnerWait(m), "it has not yet announced itself")
	case !running || h.outdated(machine.Etcd) != "":
		startAs(services.FormSteady, "it has joined, and must survive a restart")
	default:
		p.memberStep(Promote, m, "it has the cluster's data")
	}
	return acting
}

// awaitVoters never evicts a listed host: it may only be rebooting.
func (p *planner) awaitVoters() verdict {
	v := pass
	for _, m := range p.etcd.Members {
		h := m.Host
		switch {
		case m.Healthy || m.Learner:
		case h != nil && h.Usable() && m.Leaving == "" && h.Has(machine.Etcd) && !p.Run.failedAt(AwaitComponent, h.Node.Address, machine.Etcd):
			p.await(PhaseEtcd, h, machine.Etcd)
			v = acting
		default:
			p.block("etcd on %s is not healthy, so no member was added, removed or restarted. Fix the host, "+
				"delete it from cluster.yml, or give it a new identity with `rke up --rebuild-etcd HOST`", m.Label())
			if v == pass {
				v = holding
			}
		}
	}
	return v
}

func (p *planner) missingMembers() []*Host {
	return slices.DeleteFunc(p.wantedEtcd(), func(h *Host) bool {
		_, isMember := p.etcd.on(h)
		return isMember
	})
}

func (p *planner) addMissingMember() verdict {
	missing := p.missingMembers()
	if len(missing) == 0 || p.etcd.voters() >= max(maxVoters, len(p.shared.etcdServers)) {
		return pass
	}
	for _, h := range missing {
		const tries = 2
		if !h.changeable() || p.Run.done[Action{Kind: AddLearner, Host: h.Node.Address}] >= tries || p.Run.failedAt(AddLearner, h.Node.Address, "") {
			continue
		}
		// Two voters are worse than one, so don't go there without a third in sight.
		if p.etcd.voters() == 1 && slices.ContainsFunc(missing, func(h *Host) bool { return !h.changeable() }) &&
			len(slices.DeleteFunc(slices.Clone(missing), func(h *Host) bool { return !h.changeable() })) < 2 {
			break
		}
		if p.placed(h, machine.Etcd) {
			p.etcdStep(AddLearner, h, "it has the etcd role and is not a member")
		}
		return acting
	}
	p.block("etcd could not grow to %s", strings.Join(labels(missing), ", "))
	return holding
}

func (p *planner) dropLeaver() verdict {
	m, ok := p.etcd.followersFirst(func(m Member) bool { return m.Leaving != "" })
	if !ok {
		return pass
	}
	heir, hasHeir := p.etcd.find(stayingVoter)
	switch {
	case !hasHeir || !p.etcd.canLose(m):
		p.block("etcd on %s has to leave (%s), but the others would have no quorum. Take a snapshot now with "+
			"`rke etcd snapshot-save`, and restore it with `rke etcd snapshot-restore`", m.Label(), m.Leaving)
	case slices.ContainsFunc(p.missingMembers(), func(h *Host) bool { return !h.changeable() }):
	case m.Host != nil && m.Host.Frozen:
	case m.Host != nil && m.Host.Departed && p.mustDrain(m.Host):
	case p.apiServersNeed(m):
	case !p.snapshotTaken("a member is about to leave"):
		return acting
	case m.Leads:
		p.add(PhaseEtcd, Action{Kind: MoveLeader, Host: heir.address(), Member: heir.ID}, "the leader is about to leave")
		return acting
	default:
		return p.memberStep(RemoveMember, m, m.Leaving)
	}
	return holding
}

// apiServersNeed reports whether an API server has yet to be pointed away from this member.
func (p *planner) apiServersNeed(leaver Member) bool {
	for _, h := range p.Hosts {
		if !h.Usable() || !h.Has(machine.APIServer) {
			continue
		}
		listed := strings.Split(h.Flag(machine.APIServer, "etcd-servers"), ",")
		_, listsStayer := p.etcd.find(func(m Member) bool {
			return stayingVoter(m) && slices.Contains(listed, services.ClientURL(m.Host.Node))
		})
		isRebuilt := leaver.Host != nil && leaver.Host.Wants(machine.Etcd)
		if !listsStayer || !isRebuilt && h.changeable() && h.Wants(machine.APIServer) && !h.settled(machine.APIServer) && !p.Run.Halted() {
			return true
		}
	}
	return false
}

// snapshotTaken sees to it that the run has one snapshot from before its first risky step.
func (p *planner) snapshotTaken(reason string) bool {
	if p.Config.ExternalEtcd() || p.Run.Did(Snapshot, "", "") {
		return true
	}
	p.add(PhaseEtcd, Action{Kind: Snapshot}, reason)
	return false
}

func (p *planner) updateMember() verdict {
	m, ok := p.etcd.followersFirst(func(m Member) bool {
		return m.Healthy && m.Leaving == "" && m.Host.changeable() && m.Host.outdated(machine.Etcd) != ""
	})
	if !ok {
		return p.nextEtcdVersion()
	}
	voters, reason := p.etcd.voters(), m.Host.outdated(machine.Etcd)
	if voters <= 2 {
		reason += fmt.Sprintf("; with %d member(s) this is a short outage", voters)
	}
	heir, hasHeir := p.etcd.find(func(other Member) bool { return stayingVoter(other) && other.ID != m.ID })
	switch {
	case p.etcd.healthyBesides(m) < voters-1 || p.Run.Halted():
		return holding
	case p.pulling || !p.snapshotTaken("a member is about to restart"):
	case m.Leads && hasHeir && p.placed(m.Host, machine.Etcd) && m.Host.outdated(machine.Etcd) != "" && !p.Run.Did(MoveLeader, heir.address(), ""):
		p.add(PhaseEtcd, Action{Kind: MoveLeader, Host: heir.address(), Member: heir.ID}, "the leader is about to restart")
	default:
		p.start(PhaseEtcd, m.Host, machine.Etcd, "", reason)
	}
	return acting
}

func labels(hosts []*Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Label()
	}
	return names
}
