package plan

import (
	"slices"

	"rke/internal/pure/machine"
	"rke/services"
)

// joinTries is how often a run adds one host as a learner.
const joinTries = 2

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
	next := slices.IndexFunc(missing, p.mayJoin)
	if next < 0 || p.wouldStopAtTwo(missing) {
		p.block("etcd could not grow to %s", Labels(missing))
		return holding
	}
	if h := missing[next]; p.ensureInstalled(h, machine.Etcd) && !p.apiServersGoFirst() {
		p.etcdStep(AddLearner, h, "it has the etcd role and is not a member")
	}
	return acting
}

func (p *planner) mayJoin(h *Host) bool {
	add := Action{Kind: AddLearner, Host: h.Node.Address}
	return h.changeable() && p.Run.done[add] < joinTries && !p.Run.failed[add]
}

// wouldStopAtTwo reports whether a third voter is wanted and out of reach. Two are worse than one.
func (p *planner) wouldStopAtTwo(missing []*Host) bool {
	return p.etcd.voters() == 1 && len(missing) > 1 && len(only(missing, (*Host).changeable)) < 2
}

// joinLearner takes a learner from its first start to its promotion.
func (p *planner) joinLearner() verdict {
	m, ok := p.etcd.find(isLearner)
	if !ok {
		return pass
	}
	h := m.Host
	joining := h.runsEtcdAs(services.FormJoiner)
	announced := m.Name != "" && h.hasWAL() && h.Etcd.Answers
	switch {
	// A joiner need not serve, since its restart is next. The wait for it ends once it has the cluster's data.
	case joining && !announced && (m.Name == "" || !h.hasWAL() || p.Run.done[learnerWait(m)] == 0):
		p.add(PhaseEtcd, learnerWait(m), "it has not yet announced itself")
	case !h.hasWAL():
		p.startLearner(m, services.FormJoiner, "it joins as a learner")
	case !h.running(machine.Etcd) || h.outdated(machine.Etcd) != "":
		p.startLearner(m, services.FormSteady, "it has joined, and must survive a restart")
	case !announced:
		p.add(PhaseEtcd, learnerWait(m), "it does not answer yet")
	default:
		p.memberStep(Promote, m, "it has the cluster's data")
	}
	return acting
}

// startLearner starts each form once. After that, waiting finds out why it does not stay up.
func (p *planner) startLearner(m Member, form, reason string) {
	start := Action{Kind: Start, Host: m.address(), Name: machine.Etcd, Member: m.ID, Form: form}
	if p.Run.done[start] > 0 {
		p.add(PhaseEtcd, learnerWait(m), "it is not running")
	} else if p.ensureInstalled(m.Host, machine.Etcd) {
		p.add(PhaseEtcd, start, reason)
	}
}

func learnerWait(m Member) Action {
	return Action{Kind: AwaitLearner, Host: m.address(), Member: m.ID, Version: m.Host.Instances[machine.Etcd].ID}
}

// dropBadLearner costs nothing, since a learner has no vote.
func (p *planner) dropBadLearner() verdict {
	switch m, ok := p.etcd.find(isLearner); {
	case !ok:
	case m.Leaving != "":
		return p.memberStep(RemoveMember, m, m.Leaving)
	case !m.Host.changeable():
		return p.memberStep(RemoveMember, m, "it is a learner on a host that cannot be used")
	case p.learnerFailed(m):
		return p.memberStep(RemoveMember, m, "it failed to join")
	case p.learnerLostData(m):
		return p.memberStep(RemoveMember, m, "it lost its data while it was joining")
	}
	return pass
}

func (p *planner) learnerFailed(m Member) bool {
	return p.Run.anyFailed(func(s Step) bool { return s.Member == m.ID && s.Kind != RemoveMember })
}

// learnerLostData allows for an observation of the disk that is older than the joiner's first write.
func (p *planner) learnerLostData(m Member) bool {
	mayHaveWritten := m.Host.runsEtcdAs(services.FormJoiner) && p.Run.done[learnerWait(m)] == 0
	return m.Name != "" && !m.Host.hasWAL() && !mayHaveWritten
}
