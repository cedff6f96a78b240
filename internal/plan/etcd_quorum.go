package plan

import (
	"fmt"
	"slices"
	"strconv"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// holdsOurData reports whether the host has a log of the recorded etcd cluster.
func (w *World) holdsOurData(h *Host) bool {
	wal, _, ok := h.WAL()
	return ok && h.Usable() && record.ID(wal.ClusterID) == w.Record.Etcd.ClusterID
}

// isRetired reports whether a log is of an etcd cluster that a restore has replaced.
func (w *World) isRetired(wal machine.WAL) bool {
	return slices.Contains(w.Record.Etcd.Retired, record.ID(wal.ClusterID))
}

// regainQuorum starts all members that can be started, together, since one alone never becomes
// healthy. If that does not help, only the operator can choose which data to keep.
func (p *planner) regainQuorum() {
	holders, recorded := 0, 0
	for _, h := range p.Hosts {
		if (p.holdsOurData(h) || h.Etcd.Answers) && !p.isAlias(h) {
			holders++
		}
	}
	for _, n := range p.Record.Nodes() {
		if n.IsEtcd() {
			recorded++
		}
	}
	if p.Run.anyBusy(func(s Step) bool { return s.Phase == PhaseEtcd && s.Kind != Start }) {
		return
	}
	// Running members are restarted only after a wait, since this may be just an election, and
	// only if that can help: a lone survivor serves a snapshot only until it is restarted.
	waited := p.Run.failedAt(AwaitQuorum, "", "")
	if p.restartDownMembers(waited && holders >= quorumOf(recorded)) || p.Run.phaseBusy(PhaseEtcd) {
		return
	}
	started := 0
	for _, h := range p.Hosts {
		if p.Run.Did(Start, h.Node.Address, machine.Etcd) {
			started++
		}
	}
	if wait := (Action{Kind: AwaitQuorum, Version: strconv.Itoa(started)}); holders > 0 && !p.Run.failed[wait] {
		p.add(PhaseEtcd, wait, "no member serves reads")
		return
	}
	if len(p.apiHosts) > 0 && holders >= quorumOf(recorded) {
		p.Refusal = Conclude("etcd does not answer, although the API server on "+p.apiHosts[0].Label()+" could use it",
			p.etcdHostStates(), "It may only be slow. Run `rke up` again")
		return
	}
	// A crash is the whole cause only if there is no host to bring back.
	missing := func(h *Host) bool { return h.Node.IsEtcd() && !h.Seen() }
	if crash := p.Run.etcdCrash(); crash != "" && holders >= recorded && !slices.ContainsFunc(p.Hosts, missing) {
		lines := concludeFailure("etcd has lost its quorum: " + crash)
		p.Refusal = Problems{
			"If etcd's data is damaged, run `rke etcd recover` or `rke etcd snapshot-restore --name NAME`",
			lines[len(lines)-1],
		}
		return
	}
	const mend = "Mend that and run `rke up` again"
	cause, cure := "etcd has lost its quorum", "Bring back enough of these hosts with their data and run `rke up` "+
		"again. If they are gone for good, run `rke etcd recover` to rebuild from a survivor, "+
		"or `rke etcd snapshot-restore --name NAME`"
	// Nobody is told to restore while a member may well be running.
	mayRun := slices.ContainsFunc(p.Hosts, func(h *Host) bool { return h.Node.IsEtcd() && (h.NotAsked || h.Answers) })
	if !slices.ContainsFunc(p.Hosts, func(h *Host) bool { return h.Seen() && EtcdOrControlPlane(h.Node) }) {
		cause, cure = "no etcd or control plane host can be reached",
			mend+". If they are all gone for good, list new hosts and run `rke etcd snapshot-restore --name NAME`"
	} else if mayRun {
		cause = "too few of etcd's hosts can be used"
	}
	if mayRun {
		cure = mend
	}
	p.Refusal = Conclude(cause, p.etcdHostStates(), cure)
}

// restartDownMembers starts members that are stopped, or down with outdated settings, once a run.
func (p *planner) restartDownMembers(restartRunning bool) (acting bool) {
	for _, h := range p.Hosts {
		if !p.holdsOurData(h) || !h.changeable() || p.isAlias(h) || p.Run.Did(Start, h.Node.Address, machine.Etcd) ||
			p.Run.failedAt(Start, h.Node.Address, machine.Etcd) || p.writeFailed(h) ||
			p.Run.failedAt(Pull, h.Node.Address, h.Want.Components[machine.Etcd].Container.Image) {
			continue
		}
		if p.etcd.Quorum() {
			wal, _, _ := h.WAL()
			if m, ok := p.etcd.on(h); !ok || m.ID != wal.MemberID || m.Learner || m.Leaving != "" {
				continue
			}
		}
		reason := h.outdated(machine.Etcd)
		if h.Has(machine.Etcd) && !h.running(machine.Etcd) {
			reason = "it is not running"
		} else if h.Has(machine.Etcd) && (h.Healthy(machine.Etcd) || !restartRunning) {
			continue
		}
		switch {
		case reason == "":
		case p.etcd.Quorum() && h.Has(machine.Etcd) && p.awaitRecovery(PhaseEtcd, h, machine.Etcd):
			acting = true
		case p.affords(startOf(h, machine.Etcd)):
			acting = true
			p.start(PhaseEtcd, h, machine.Etcd, "", reason)
		}
	}
	return acting
}

// etcdHostStates begins with the hosts that cannot be reached.
func (w *World) etcdHostStates() []string {
	var unseen, seen []string
	for _, h := range w.Hosts {
		if line := h.Label() + ": " + w.EtcdState(h); !h.Seen() && h.Node.IsEtcd() {
			unseen = append(unseen, line)
		} else if h.Node.IsEtcd() || h.hasWAL() {
			seen = append(seen, line)
		}
	}
	return append(w.MergeAlike(unseen), seen...)
}

// EtcdState says in a few words how a host's etcd is.
func (w *World) EtcdState(h *Host) string {
	wal, _, ok := h.WAL()
	switch {
	case !h.Seen():
		return "unreachable: " + h.Unreachable
	case h.Foreign != "":
		return "holds " + h.Foreign
	case !ok:
		return "has no etcd data"
	case !w.holdsOurData(h):
		return fmt.Sprintf("holds the data of etcd cluster %s, not of %s",
			record.ID(wal.ClusterID), w.Record.Etcd.ClusterID)
	case !h.running(machine.Etcd):
		return "has its data, but etcd is not running"
	case !h.Healthy(machine.Etcd):
		return "has its data, but " + h.Problems[machine.Etcd]
	}
	return "healthy"
}

// hasStorage reports whether an API server that lists the wanted etcd hosts would find a voter.
func (p *planner) hasStorage() bool {
	if p.Config.ExternalEtcd() {
		return p.Record.Etcd.Stage == record.Formed
	}
	_, ok := p.etcd.find(stayingVoter)
	return ok && p.Record.Etcd.Stage == record.Formed
}

func (p *planner) wantedEtcd() []*Host { return p.Wanted(config.Node.IsEtcd) }
