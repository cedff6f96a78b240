package plan

import (
	"fmt"
	"slices"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// verdict is a membership rule's answer.
type verdict int

const (
	pass    verdict = iota // the rule does not apply
	acting                 // etcd is being changed, and the control plane's rollout waits
	holding                // no later rule may apply, but other planes go on
)

// maxVoters is the size past which etcd slows down. Replacing hosts stays within it.
const maxVoters = 7

// maintainEtcd applies the first rule that matches, and reports whether etcd is being changed.
// The rules are in docs/architecture.md.
func (p *planner) maintainEtcd() bool {
	for _, rule := range []func() verdict{
		p.startStoppedMembers, p.clearStaleAlarm, p.stopAtAlarm, p.dropBadLearner, p.dropDeadLeaver,
		p.setAsideStaleData, p.stopAtUnknownData, p.joinLearner, p.moveDownMember, p.awaitVoters, p.moveMembers,
		p.addMissingMember, p.dropLeaver, p.updateMember,
	} {
		if v := rule(); v != pass {
			return v == acting && !p.etcdFailed()
		}
	}
	return false
}

func (p *planner) etcdFailed() bool {
	counts := func(s Step) bool { return s.Phase == PhaseEtcd && s.Kind != AwaitQuorum && !s.Optional() }
	return p.Run.anyFailed(counts) && !slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Phase == PhaseEtcd })
}

func (p *planner) memberStep(kind Kind, m Member, reason string) verdict {
	p.add(PhaseEtcd, Action{Kind: kind, Host: m.address(), Member: m.ID}, reason)
	return acting
}

func (p *planner) startStoppedMembers() verdict {
	if p.restartDownMembers(true) {
		return acting
	}
	return pass
}

// dropDeadLeaver comes before any add, which etcd refuses while a voter is down.
func (p *planner) dropDeadLeaver() verdict {
	m, ok := p.etcd.find(func(m Member) bool {
		return !m.Learner && !m.Healthy && !notAsked(m) && m.Leaving != "" && p.etcd.canLose(m)
	})
	if !ok {
		return pass
	}
	if m.Host != nil && p.awaitRecovery(PhaseEtcd, m.Host, machine.Etcd) {
		return acting
	}
	// A snapshot that fails must not keep a dead voter in.
	departs := m.Host != nil && m.Host.Departed
	if departs && !p.Run.failedAt(Snapshot, "", "") && !p.ensureSnapshot("a host is about to leave") {
		return acting
	}
	return p.memberStep(RemoveMember, m, "it is down, and "+m.Leaving)
}

// notAsked reports whether the member's health is unknown, because the run left its host out.
func notAsked(m Member) bool { return m.Host != nil && m.Host.Skipped }

func (p *planner) setAsideStaleData() verdict {
	for _, h := range p.Hosts {
		if !h.hasWAL() && !h.Has(machine.Etcd) || !h.changeable() || p.Run.failedAt(SetAside, h.Node.Address, "") {
			continue
		}
		if reason := p.staleData(h); reason != "" {
			p.etcdStep(SetAside, h, reason)
			return acting
		}
	}
	return pass
}

// staleData says why a host's etcd may be stopped and its data set aside, or returns "".
func (p *planner) staleData(h *Host) string {
	wal, _, hasWAL := h.WAL()
	m, isMember := p.etcd.on(h)
	isVoter := isMember && !m.Learner
	_, listed := p.etcd.member(wal.MemberID)
	switch {
	case p.isAlias(h):
	case !hasWAL && !isMember:
		return "it is not a member"
	case !hasWAL:
	case p.isRetired(wal):
		return "its data is from before a restore"
	case p.holdsOurData(h) && !listed:
		return "it is no longer a member"
	case !isMember && p.rebuildIsDue(h.Node.Address), // such as a clone of another member
		!p.holdsOurData(h) && !isVoter && p.Request.RebuildEtcd[h.Node.Address]:
		return "--rebuild-etcd names it"
	}
	return ""
}

func (p *planner) stopAtUnknownData() verdict {
	v := pass
	for _, h := range p.wantedEtcd() {
		wal, dir, ok := h.WAL()
		m, isMember := p.etcd.on(h)
		accountedFor := isMember && (m.Leaving != "" || p.holdsOurData(h) && m.ID == wal.MemberID)
		if !ok || !h.Usable() || accountedFor {
			continue
		}
		v = holding
		p.block("%s holds member %x of etcd cluster %s in %s, which is not the member of cluster %s at %s. "+
			"It was left alone. To set the data aside and join it afresh, run `rke up --rebuild-etcd %s`",
			h.Label(), wal.MemberID, record.ID(wal.ClusterID), dir, p.Record.Etcd.ClusterID, services.PeerURL(h.Node),
			h.Name())
	}
	return v
}

// awaitVoters never evicts a listed host: it may only be rebooting.
func (p *planner) awaitVoters() verdict {
	v := pass
	for _, m := range p.etcd.Members {
		switch {
		case m.Healthy || m.Learner:
		case p.mayYetRecover(m):
			p.await(PhaseEtcd, m.Host, machine.Etcd)
			v = acting
		case notAsked(m):
			p.block("etcd on %s has yet to leave, and this run leaves that host out. "+
				"Run `rke up` without --limit and --update-only", m.Label())
			if v == pass {
				v = holding
			}
		default:
			if !isReportedAbsent(m.Host) {
				p.block("etcd on %s is not healthy, so no member was added, removed or restarted. Fix the host, "+
					"delete it from cluster.yml, or give it a new identity with `rke up --rebuild-etcd HOST`",
					m.Label())
			}
			if v == pass {
				v = holding
			}
		}
	}
	return v
}

func (p *planner) mayYetRecover(m Member) bool {
	waitedInVain := p.Run.failedAt(AwaitComponent, m.address(), machine.Etcd)
	return m.Leaving == "" && m.Host.Usable() && m.Host.Has(machine.Etcd) && !waitedInVain
}

func (p *planner) dropLeaver() verdict {
	m, ok := p.etcd.nextLeaver()
	if !ok {
		return pass
	}
	return p.dropMember(m)
}

func (p *planner) dropMember(m Member) verdict {
	successor, hasSuccessor := p.etcd.find(p.etcd.successorsOf(m))
	switch {
	case !hasSuccessor || !p.etcd.canLose(m):
		p.block("etcd on %s has to leave (%s), but the others would have no quorum. Take a snapshot now with "+
			"`rke etcd snapshot-save`, and restore it with `rke etcd snapshot-restore`", m.Label(), m.Leaving)
	case p.mustStayForNow(m):
	case !p.ensureSnapshot("a member is about to leave"):
		return acting
	case m.Leads:
		return p.memberStep(MoveLeader, successor, "the leader is about to leave")
	default:
		return p.memberStep(RemoveMember, m, m.Leaving)
	}
	return holding
}

// mustStayForNow reports whether a healthy leaver's successor, pods or clients are not yet seen to.
func (p *planner) mustStayForNow(m Member) bool {
	if p.etcd.hasAlarm(m) {
		return m.Host != nil && m.Host.Frozen || slices.ContainsFunc(p.Hosts, func(h *Host) bool {
			return h.Usable() && h.Has(machine.APIServer) && !p.etcd.listedBy(h, p.etcd.successorsOf(m))
		})
	}
	if h := m.Host; h != nil && (h.Frozen || h.Departed && p.mustDrain(h)) {
		return true
	}
	return slices.ContainsFunc(p.missingMembers(), func(h *Host) bool { return !h.changeable() }) ||
		slices.ContainsFunc(p.Hosts, func(h *Host) bool { return p.apiServerNeeds(h, m) })
}

// apiServerNeeds reports whether a host's API server has yet to be pointed away from a leaver.
// A member that is to be rebuilt keeps its address, so that is no reason to wait for a rollout.
func (p *planner) apiServerNeeds(h *Host, leaver Member) bool {
	if !h.Usable() || !h.Has(machine.APIServer) {
		return false
	}
	rolloutIsDue := h.changeable() && !h.settled(machine.APIServer) && !p.Run.Halted()
	return !p.etcd.listedBy(h, p.etcd.successorsOf(leaver)) || rolloutIsDue && !toBeRebuilt(leaver)
}

// ensureSnapshot sees to it that the run has one snapshot from before its first risky step.
func (p *planner) ensureSnapshot(reason string) bool {
	if p.Config.ExternalEtcd() || p.Run.Did(Snapshot, "", "") {
		return true
	}
	p.add(PhaseEtcd, Action{Kind: Snapshot}, reason)
	return false
}

func (p *planner) updateMember() verdict {
	if v := p.restartMember(stayingVoter); v != pass {
		return v
	}
	return p.nextEtcdVersion()
}

// restartMember replaces one outdated member of those that pass the test, followers first.
func (p *planner) restartMember(test func(Member) bool) verdict {
	m, ok := p.etcd.followersFirst(func(m Member) bool {
		return stayingVoter(m) && test(m) && m.Host.changeable() && m.Host.outdated(machine.Etcd) != ""
	})
	if !ok {
		return pass
	}
	if p.Run.Halted() || !p.affords(startOf(m.Host, machine.Etcd)) {
		return holding
	}
	if p.pulling || !p.ensureSnapshot("a member is about to restart") {
		return acting
	}
	if p.ensureInstalled(m.Host, machine.Etcd) && p.ensureHandover(m) {
		p.start(PhaseEtcd, m.Host, machine.Etcd, "", m.Host.outdated(machine.Etcd)+p.outageNotice(m))
	}
	return acting
}

// ensureHandover has a leader step down before its restart. If it is elected again, so be it.
func (p *planner) ensureHandover(m Member) bool {
	successor, hasSuccessor := p.etcd.find(func(other Member) bool { return stayingVoter(other) && other.ID != m.ID })
	digest := m.Host.Want.Components[machine.Etcd].Digest
	move := Action{Kind: MoveLeader, Host: successor.address(), Member: successor.ID, Version: digest}
	if !m.Leads || !hasSuccessor || p.Run.done[move] > 0 {
		return true
	}
	p.add(PhaseEtcd, move, "the leader is about to restart")
	return false
}

func (p *planner) outageNotice(m Member) string {
	if voters := p.etcd.voters(); voters <= 2 {
		return fmt.Sprintf("; with %d member(s) this is a short outage", voters)
	}
	if p.etcd.healthyBesides(m) < quorumOf(p.etcd.voters()) {
		return "; a member is down, so this is a short outage"
	}
	for _, h := range p.APIHosts() {
		if !p.etcd.listedBy(h, func(other Member) bool { return other.Healthy && other.ID != m.ID }) {
			return "; the API server on " + h.Name() + " knows no other member yet, so this is a short outage"
		}
	}
	return ""
}
