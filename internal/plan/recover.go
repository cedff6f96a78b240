package plan

import (
	"errors"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/record"
)

// ErrReplay marks a failure after which a survivor still has its applied data to give.
var ErrReplay = errors.New("its log cannot be replayed")

// copySurvivors reads one at a time, and fails if any does, since that one may be the newest.
func (p *planner) copySurvivors() {
	var survivors []*Host
	if survivors, p.Refusal = p.SurvivorsToCopy(); p.Refusal != nil || !p.idle() {
		return
	}
	for _, f := range p.Run.failures {
		switch {
		case f.Step.Kind != CopyData:
			p.block("Put this right, and run the command again")
		case errors.Is(f.Err, ErrReplay):
			p.block("The log may hold acknowledged writes that etcd has not applied. " +
				"Put this right and run again, or add --accept-lost-writes to go on without them")
		default:
			p.block("To do without this host's data, name another survivor with --from")
		}
	}
	due := slices.IndexFunc(survivors, func(h *Host) bool { return !p.Run.Did(CopyData, h.Node.Address, "") })
	switch {
	case len(p.Blocked) > 0:
	case due >= 0:
		p.etcdStep(CopyData, survivors[due], "it may hold the newest data")
	case !p.Run.Did(KeepData, "", ""):
		p.add(PhaseEtcd, Action{Kind: KeepData}, "a new etcd cluster is founded from it")
	}
}

// ResumesRestore reports whether a recovery only has to finish a restore that was cut short.
func (w *World) ResumesRestore() bool {
	e := w.Record.Etcd
	return e.Restore != nil && (e.Stage == record.Restoring || w.Etcd().Quorum())
}

// SurvivorsToCopy passes the gates of a recovery, and then lists the hosts whose data it reads.
func (w *World) SurvivorsToCopy() ([]*Host, error) {
	if err := w.RestoreOwnership(w.Record); err != nil {
		return nil, err
	}
	if w.Etcd().Quorum() {
		return nil, errors.New("etcd has a quorum, so there is nothing to recover. " +
			"`rke up` repairs or replaces single members")
	}
	if err := errors.Join(w.UnstoppableHosts(), w.unadoptedHosts()); err != nil {
		return nil, err
	}
	from := w.Request.RecoverFrom
	survivors := only(w.Survivors(), func(h *Host) bool { return len(from) == 0 || from[h.Node.Address] })
	if len(survivors) == 0 {
		return nil, errors.New("no survivor with etcd's data was found. " +
			"Restore a snapshot: `rke etcd snapshot-list` shows them")
	}
	for _, h := range survivors {
		if err := w.EtcdCopy(h); err != nil {
			return nil, err
		}
	}
	return survivors, nil
}

// Survivors are the hosts that hold a voter's data of the recorded etcd cluster.
func (w *World) Survivors() []*Host {
	return slices.DeleteFunc(slices.Clone(w.Hosts), func(h *Host) bool {
		serves := h.Usable() && h.Etcd.Answers && record.ID(h.Etcd.ClusterID) == w.Record.Etcd.ClusterID
		return !serves && !w.holdsOurData(h) || h.Etcd.Learner || w.isAlias(h)
	})
}

// RecoveryIntent is what the operator is asked to agree to.
func (w *World) RecoveryIntent(survivors []*Host) string {
	members := only(w.Hosts, func(h *Host) bool { return h.Node.IsEtcd() })
	lines := []string{"etcd has no quorum:"}
	for _, h := range members {
		lines = append(lines, "  "+h.Label()+": "+w.EtcdState(h))
	}
	lines = append(lines, "Recovering will:",
		"  copy the data of "+Names(survivors)+", and keep the newest as a snapshot",
		"  stop Kubernetes and etcd on every host, and set etcd's data aside; pods keep running",
		"  found a new etcd cluster from that snapshot on "+Names(w.Wanted(config.Node.IsEtcd))+
			", and start Kubernetes",
		"Writes that reached only the lost members are gone for good.")
	if 2*len(w.Survivors()) > len(members) {
		lines = append(lines, "Most members still have their data, so `rke up` may bring the quorum back without this.")
	}
	return strings.Join(lines, "\n")
}
