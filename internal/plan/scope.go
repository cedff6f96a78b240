package plan

import (
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// Scope says which hosts a run may change, and which it reads.
type Scope struct {
	Limit      []string // names or addresses
	UpdateOnly bool
	// SkipWorkers leaves hosts uncontacted that are only workers.
	SkipWorkers bool
	// widened is set if UpdateOnly was asked for, and cannot hold.
	widened bool
}

// ApplyScope freezes the hosts outside --limit. Etcd and control plane hosts are still read: they hold
// the lock and the state.
func (w *World) ApplyScope() error {
	limit, err := w.Addresses("--limit", w.Scope.Limit)
	if err != nil {
		return err
	}
	recorded := map[string]config.Node{}
	for _, n := range w.Record.Nodes() {
		recorded[n.Address] = n
	}
	// As in RKE1, --update-only means nothing for a new cluster or a core that grows. See lostCoreHosts for
	// one that shrinks.
	changesCore := slices.ContainsFunc(w.Hosts, func(h *Host) bool {
		old := recorded[h.Node.Address]
		if h.Departed {
			return EtcdOrControlPlane(old)
		}
		return old.IsEtcd() != h.Node.IsEtcd() || old.IsControlPlane() != h.Node.IsControlPlane()
	})
	if w.Scope.UpdateOnly && changesCore {
		w.Scope.UpdateOnly, w.Scope.widened = false, true
	}
	for _, h := range w.Hosts {
		h.Frozen = len(limit) > 0 && !limit[h.Node.Address] || w.Scope.UpdateOnly && !h.Departed
		// A new address is about to be recorded, so the ownership gate has to see what is there.
		old, isRecorded := recorded[h.Node.Address]
		leftOut := h.Frozen && (isRecorded || h.Departed) || w.Scope.SkipWorkers
		h.Skipped = leftOut && !EtcdOrControlPlane(h.Node) && !EtcdOrControlPlane(old)
	}
	return nil
}

// limited reports whether the run leaves any host for later.
func (w *World) limited() bool { return slices.ContainsFunc(w.Hosts, isFrozen) }

func isFrozen(h *Host) bool { return h.Frozen }

// IncludeNewNodes returns the hosts that --update-only is for: workers that are new, or whose Node is not
// as wanted. As in RKE1, etcd and control plane hosts get their labels and no change of a container.
func (w *World) IncludeNewNodes() (included []*Host) {
	limit, _ := w.Addresses("--limit", w.Scope.Limit) // ApplyScope has checked them
	all := w.coreIsUnfinished()
	for _, h := range w.Wanted(AnyNode) {
		if (len(limit) == 0 || limit[h.Node.Address]) && (all || w.needsUpdate(h)) {
			h.Frozen, h.Skipped = false, false
			included = append(included, h)
		}
	}
	return included
}

func (w *World) needsUpdate(h *Host) bool {
	switch n := w.API.Nodes[h.Name()]; {
	case EtcdOrControlPlane(h.Node):
		return w.API.Known && n.Ready && !n.Matches(h.Want.Meta) && h.UpToDate()
	case w.API.Known:
		return !n.Ready || !n.Matches(h.Want.Meta) || n.Trial != nil
	}
	return !lists(w.Record.Nodes(), h.Node.Address)
}

// coreIsUnfinished reports whether an earlier run recorded a new cluster, a new etcd or control plane host or
// a restore, and stopped short. --update-only means nothing for those.
func (w *World) coreIsUnfinished() bool {
	if !Live(w.Record) || w.Record.Etcd.Restore != nil {
		return true
	}
	return slices.ContainsFunc(w.Wanted(EtcdOrControlPlane), func(h *Host) bool {
		_, registered := w.API.Nodes[h.Name()]
		return h.Usable() && !h.Has(machine.Kubelet) && !registered
	})
}

// Live reports whether the record is of a cluster that has been built.
func Live(r record.Record) bool {
	return r.FromRKE1 || r.Etcd.Stage == record.Formed || r.Etcd.Stage == record.Restoring
}

// Joins reports whether the run is to make the host part of the cluster, and so cannot go on without it.
func (w *World) Joins(h *Host) bool {
	return !h.Departed && !h.Frozen && (!Live(w.Record) || !lists(w.Record.Nodes(), h.Node.Address))
}

// EtcdHosts are those on which a member of ours may answer.
func (w *World) EtcdHosts() []*Host {
	if w.Config.ExternalEtcd() {
		return nil
	}
	return only(w.Hosts, func(h *Host) bool {
		return !h.Skipped &&
			(h.Node.IsEtcd() || h.Has(machine.Etcd) || !h.Seen() && listsAs(w.Record.Nodes(), h, config.Node.IsEtcd))
	})
}

// StayingEtcdHosts leaves out those that leave or lose the role: a snapshot there is out of reach when it is needed.
func (w *World) StayingEtcdHosts() []*Host { return only(w.Wanted(config.Node.IsEtcd), (*Host).Usable) }

// DownNodes are those whose pods are not waited for.
func (w *World) DownNodes() map[string]bool {
	down := map[string]bool{}
	for _, h := range w.Hosts {
		if h.Departed || !h.Usable() && (!h.Skipped || !w.API.Nodes[h.Name()].Ready) {
			down[h.Name()] = true
		}
	}
	for _, h := range w.Hosts {
		if !h.Departed && h.Usable() {
			delete(down, h.Name())
			delete(down, h.runningName())
		}
	}
	return down
}

// UnreachableList has a line for each fault of the hosts of cluster.yml that could not be read.
func (w *World) UnreachableList() []string {
	var lines []string
	for _, h := range w.Wanted(AnyNode) {
		if h.Unreachable != "" && !h.Skipped {
			lines = append(lines, h.Label()+": "+h.Unreachable)
		}
	}
	return w.MergeAlike(lines)
}
