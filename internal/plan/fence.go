package plan

import (
	"slices"

	"rke/internal/pure/machine"
)

// mayServe reports whether the host may run an etcd member or an API server, by any account.
func (w *World) mayServe(h *Host) bool {
	wasServer := listsAs(w.Record.Known(), h, EtcdOrControlPlane)
	restore := w.Record.Etcd.Restore
	mustStop := restore != nil && slices.Contains(restore.Stopping, h.Node.Address)
	return EtcdOrControlPlane(h.Node) || wasServer || mustStop
}

// fenced reports whether the host missed a restore, and may come back with the cluster that it replaced.
func (w *World) fenced(h *Host) bool { return slices.Contains(w.Record.Etcd.Fenced, h.Node.Address) }

// unfenced leaves the fenced out of the hosts that clients are pointed at, unless no other is left.
func (w *World) unfenced(hosts []*Host) []*Host {
	if safe := only(hosts, func(h *Host) bool { return !w.fenced(h) }); len(safe) > 0 {
		return safe
	}
	return hosts
}

// requireOldHostsSeen holds a restore back while a host of the cluster that it replaces has dropped
// out. Unseen is not stopped: two such hosts of three keep their quorum, and take writes.
func (p *planner) requireOldHostsSeen() bool {
	restore := p.Record.Etcd.Restore
	unseen := only(p.Hosts, func(h *Host) bool {
		mustStop := slices.Contains(restore.Stopping, h.Node.Address) || !h.Departed && EtcdOrControlPlane(h.Node)
		return mustStop && !h.Seen() && !p.fenced(h)
	})
	if len(unseen) > 0 {
		p.block("the restore of %s waits for %s, which may still serve the old data. Bring them back and run "+
			"`rke up`; or make sure that they stay off, and run `rke etcd snapshot-restore` again with them in "+
			"--gone or deleted from cluster.yml",
			restore.Name, Labels(unseen))
	}
	return len(unseen) == 0
}

// componentsWithOldData lists the host's components, besides etcd, that a restore must end. A kubelet that holds
// volume data stays: that can be moved only once there is an API to stop the pods with.
func (h *Host) componentsWithOldData() []string {
	names := slices.Concat(controlPlaneComponents(), []string{machine.Kubelet, machine.KubeProxy, machine.Snapshots})
	return slices.DeleteFunc(names, func(name string) bool {
		return !h.Usable() || !h.Has(name) || name == machine.Kubelet && h.hasStrandedData()
	})
}

// liftFences stops what a fenced host has brought back, and only then lets clients know of the host.
// It reports whether the rest of the run has to wait for that.
func (p *planner) liftFences() bool {
	const reason = "it is from before a restore"
	for _, h := range p.Hosts {
		if !p.fenced(h) || !h.Seen() || h.Frozen || p.isAlias(h) {
			continue
		}
		wal, _, hasWAL := h.WAL()
		retired := hasWAL && p.isRetired(wal)
		switch {
		case len(h.componentsWithOldData()) > 0:
			for _, name := range h.componentsWithOldData() {
				p.remove(PhaseEtcd, h, name, reason)
			}
		case p.Run.phaseBusy(PhaseEtcd):
		case h.Foreign == "" && (retired || !hasWAL && h.Has(machine.Etcd)):
			p.etcdStep(SetAside, h, "its data is from before a restore")
		default:
			p.save(amendUnfence, h.Node.Address, "nothing from before the restore runs on it")
		}
		return true
	}
	return false
}
