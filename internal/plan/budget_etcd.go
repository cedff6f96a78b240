package plan

import (
	"slices"

	"rke/internal/pure/machine"
)

// canSpareVote keeps etcd's quorum. Only members that have just served a read count towards it.
func (p *planner) canSpareVote(a Action, h *Host) bool {
	m, votes := p.etcd.member(a.Member)
	if a.Kind != RemoveMember && a.Kind != MoveMember {
		if !h.running(machine.Etcd) {
			return true
		}
		if !p.etcd.Quorum() {
			return !p.holdsOurData(h) || p.quorumIsKnownLost()
		}
		m, votes = p.etcd.on(h)
		wal, _, hasWAL := h.WAL()
		votes = votes && (!hasWAL || wal.MemberID == m.ID)
	}
	if !votes || m.Learner {
		return true
	}
	pausesAnother := func(s Step) bool {
		other := p.Host(s.Host)
		return s.TakesDown()&EtcdVote != 0 && s.Kind != Clean && other != h &&
			(other == nil || other.running(machine.Etcd))
	}
	if slices.ContainsFunc(p.Steps, pausesAnother) || p.Run.anyBusy(pausesAnother) {
		return false
	}
	voters, healthy := p.etcd.voters(), p.etcd.healthyBesides(m)
	switch {
	case a.Kind == SetAside || a.Kind == Clean:
		return p.withhold(a, "etcd still lists it as a voter")
	case a.Kind == Start && h.Node.InternalAddress != h.Node.Host() && h.lacksAddress(h.Node.InternalAddress):
		return p.withhold(a, "it could not listen at its internal_address: the host has no "+h.Node.InternalAddress)
	case a.Kind == RemoveMember && p.etcd.canLose(m):
	case a.Kind != RemoveMember && healthy >= quorumOf(voters):
	case a.Kind != RemoveMember && healthy == voters-1:
		// One or two members cannot do without a pause, and the plan says so.
	case a.Kind != RemoveMember && p.etcd.isFull() && m.Healthy && healthy+p.etcd.count(isGone) == voters-1:
		// It takes no writes that a pause could cost, and nothing can be repaired until it has space.
	default:
		return p.withhold(a, "too few other members are known to be healthy for a quorum")
	}
	return true
}

// quorumIsKnownLost takes more than etcd's silence: a ready API server has just read from it.
func (p *planner) quorumIsKnownLost() bool {
	return p.Run.failedAt(AwaitQuorum, "", "") && len(p.apiHosts) == 0
}

// isGone reports whether a voter is out, and not just slow.
func isGone(m Member) bool {
	h := m.Host
	return !m.Healthy && !m.Learner && (h == nil || !h.Etcd.Answers && (!h.Seen() || !h.running(machine.Etcd)))
}
