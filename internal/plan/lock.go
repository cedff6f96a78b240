package plan

import (
	"fmt"
	"slices"

	"rke/internal/pure/machine"
)

// LockHosts returns the hosts that are to hold the lock, and how many of them it needs. A goal that must work
// when little else does makes do with those that answer.
func (w *World) LockHosts() (hosts []*Host, needed int, err error) {
	hosts, majority := w.lockMajority()
	switch goal := w.Request.Goal; {
	case goal != GoalDefragment && goal != GoalMaintain && (goal != GoalUp || w.Record.Etcd.Restore != nil):
		return hosts, min(1, len(hosts)), nil
	case len(hosts) < majority:
		cause := fmt.Sprintf("only %d etcd and control plane host(s) can be reached, and the lock needs %d",
			len(hosts), majority)
		return nil, 0, Conclude(cause, w.UnreachableList(), "Bring them back. If they are gone for good, "+
			"delete them from cluster.yml, and run `rke etcd recover` if etcd has lost its quorum")
	}
	return hosts, majority, nil
}

// lockMajority does not count a departed host that is gone, or it could never be replaced.
func (w *World) lockMajority() (reachable []*Host, majority int) {
	var absent []*Host
	for _, h := range w.Hosts {
		switch {
		case !EtcdOrControlPlane(h.Node) && !h.Has(machine.Etcd) && !h.Has(machine.APIServer):
		case h.Seen():
			listed := slices.ContainsFunc(reachable, func(other *Host) bool { return SameMachine(h, other) })
			if !listed && (h.Foreign == "" || w.mayErase(h)) {
				reachable = append(reachable, h)
			}
		case !h.Departed:
			absent = append(absent, h)
		}
	}
	// Only one half can have most of etcd, so that breaks a tie.
	hasEtcd := func(h *Host) bool { return h.Node.IsEtcd() }
	if len(reachable) == len(absent) && len(only(reachable, hasEtcd)) > len(only(absent, hasEtcd)) {
		return reachable, len(reachable)
	}
	return reachable, quorumOf(len(reachable) + len(absent))
}

// MayHoldLock lists the hosts on which a run may have left the lock.
func (w *World) MayHoldLock() []*Host {
	return only(w.Hosts, func(h *Host) bool {
		return EtcdOrControlPlane(h.Node) || listsAs(w.Record.Nodes(), h, EtcdOrControlPlane)
	})
}

// HostsToUnlock refuses to break the lock of another cluster.
func (w *World) HostsToUnlock() ([]*Host, error) {
	hosts := w.MayHoldLock()
	for _, h := range hosts {
		if h.Foreign != "" && !h.Departed {
			return nil, fmt.Errorf("%s holds %s, so no lock was removed. Run `rke unlock` in that cluster's directory",
				h.Label(), h.Foreign)
		}
	}
	return only(hosts, func(h *Host) bool { return h.Foreign == "" }), nil
}
