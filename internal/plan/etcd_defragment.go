package plan

import (
	"errors"
	"fmt"
	"slices"

	"rke/internal/pure/machine"
)

// defragment gives each member's free space back, one at a time and the leader last, and then clears a space alarm.
func (p *planner) defragment() {
	if p.Refusal = p.Ownership(); p.Refusal != nil || !p.idle() {
		return
	}
	if len(p.Run.failures) > 0 {
		p.block("The defragmentation stopped there. `rke etcd status` shows how things stand")
		return
	}
	if !p.ensureAllMembersServe() {
		return
	}
	full := slices.DeleteFunc(slices.Clone(p.etcd.Alarms), func(a machine.EtcdAlarm) bool { return a.Kind != NoSpace })
	// The API servers compact the history, but not while etcd takes no writes.
	if len(full) > 0 && !p.Run.Did(Compact, "", "") {
		p.add(PhaseEtcd, Action{Kind: Compact}, "etcd is out of space")
		return
	}
	due := func(m Member) bool { return m.Healthy && !p.Run.Did(Defragment, m.address(), "") }
	if m, ok := p.etcd.followersFirst(due); ok {
		if p.etcdStep(Defragment, m.Host, "it gives its free space back"); p.withheld != "" {
			p.block("%s", p.withheld)
		}
		return
	}
	if m, ok := p.etcd.find(fillsItsQuota); ok {
		p.block("the data on %s still fills its quota of %d MiB. Raise quota-backend-bytes in "+
			"services.etcd.extra_args, run `rke up`, and then this again", m.Label(), m.Host.EtcdQuota()>>20)
		return
	}
	if len(full) > 0 {
		p.clearAlarm(full[0], "the data is within its quota")
	}
}

// purgeIsDue is false under --limit, which may leave etcd for later.
func (w *World) purgeIsDue() bool { return w.Record.PurgeDue && !w.limited() }

// purgeEtcd ends a change of encryption. A rewrite leaves each old value in the history, and a compaction leaves it
// in a free page, which every snapshot copies. A run that is killed here is followed by one that does it all again.
func (p *planner) purgeEtcd() {
	const reason = "etcd may still hold Secrets as they were before the last change of encryption"
	unfit := func(m Member) bool { return !stayingVoter(m) || m.Host == nil || !m.Host.changeable() }
	if !p.purgeIsDue() || !p.quiet() || p.etcdBusy || p.Run.Halted() || p.etcd.count(unfit) > 0 {
		return
	}
	due := func(m Member) bool { return !p.Run.Did(Defragment, m.address(), "") }
	switch m, isDue := p.etcd.followersFirst(due); {
	case !p.Run.Did(Compact, "", ""):
		p.add(PhaseEtcd, Action{Kind: Compact}, reason)
	case isDue:
		p.etcdStep(Defragment, m.Host, reason)
	default:
		p.save(amendPurged, "", "every member was defragmented")
	}
}

// ensureAllMembersServe guards the quorum: a member serves nothing while it is defragmented. Once the run has paused
// one, an election may be all that is wrong, so it waits before it gives up.
func (p *planner) ensureAllMembersServe() bool {
	// A member that is gone cannot be repaired while etcd is out of space.
	curing := p.etcd.isFull() || p.Run.Did(Compact, "", "")
	sick, isSick := p.etcd.find(func(m Member) bool {
		return !m.Learner && (!m.Healthy || m.Host == nil) && (!curing || !isGone(m))
	})
	begun := len(p.Run.done) > 0
	switch {
	case p.etcd.Quorum() && !isSick:
		return true
	case begun && !isSick:
		p.add(PhaseEtcd, Action{Kind: AwaitQuorum}, "no member serves reads")
	case begun && sick.Host != nil && sick.Host.Usable():
		p.await(PhaseEtcd, sick.Host, machine.Etcd)
	case begun:
		p.block("etcd on %s is no longer healthy, so no other member was touched", sick.Label())
	case isSick:
		p.Refusal = fmt.Errorf("etcd on %s is not healthy, and pausing another member could cost the quorum. "+
			"Repair it with `rke up` first", sick.Label())
	default:
		p.Refusal = errors.New("etcd has no quorum. `rke etcd status` shows why")
	}
	return false
}

func fillsItsQuota(m Member) bool {
	return m.Healthy && m.Host.EtcdQuota() > 0 && m.Host.Etcd.Size >= m.Host.EtcdQuota()
}

// compactDetails name each member, since each frees its pages at its own pace and a call waits only for its own.
func compactDetails(w *World, s *Step, _ *Host) {
	for _, m := range w.Etcd().Members {
		if m.Healthy {
			s.Hosts, s.Revision = append(s.Hosts, m.address()), max(s.Revision, m.Host.Etcd.Revision)
		}
	}
}
