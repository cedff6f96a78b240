package plan

import (
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// mayServe reports whether the host may run an etcd member or an API server, by any account.
func (w *World) mayServe(h *Host) bool {
	address := h.Node.Address
	wasKeeper := slices.ContainsFunc(w.Record.Known(), func(n config.Node) bool { return n.Address == address && EtcdOrControlPlane(n) })
	restore := w.Record.Etcd.Restore
	return EtcdOrControlPlane(h.Node) || wasKeeper || restore != nil && slices.Contains(restore.Stopping, address)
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

// oldClusterMayServe holds a restore back while a host of the cluster that it replaces has dropped
// out. Unseen is not stopped: two such hosts of three keep their quorum, and take writes.
func (p *planner) oldClusterMayServe() bool {
	restore := p.Record.Etcd.Restore
	unseen := only(p.Hosts, func(h *Host) bool {
		mustStop := slices.Contains(restore.Stopping, h.Node.Address) || !h.Departed && EtcdOrControlPlane(h.Node)
		return mustStop && !h.Seen() && !p.fenced(h)
	})
	if len(unseen) > 0 {
		p.block("the restore of %s waits for %s, which may still serve the old data. Bring them back and run `rke up`; "+
			"or make sure that they stay off, and run `rke etcd snapshot-restore` again with them in --gone or deleted from cluster.yml",
			restore.Name, Labels(unseen))
	}
	return len(unseen) > 0
}

// knowsOldData lists the host's components, besides etcd, that a restore must end. A kubelet that holds
// volume data stays: that can be moved only once there is an API to stop the pods with.
func (h *Host) knowsOldData() []string {
	names := slices.Concat(controlPlaneComponents(), []string{machine.Kubelet, machine.KubeProxy, machine.Snapshots})
	return slices.DeleteFunc(names, func(name string) bool {
		return !h.Usable() || !h.Has(name) || name == machine.Kubelet && h.strands()
	})
}

// liftFences stops what a fenced host has brought back, and only then lets clients know of the host.
// It reports whether the rest of the run has to wait for that.
func (p *planner) liftFences() bool {
	const reason = "it is from before a restore"
	for _, h := range p.Hosts {
		if !p.fenced(h) || !h.Seen() || h.Frozen || h.Departed && p.twinOf(h) != nil {
			continue
		}
		wal, _, hasWAL := h.WAL()
		retired := hasWAL && slices.Contains(p.Record.Etcd.Retired, record.ID(wal.ClusterID))
		switch {
		case len(h.knowsOldData()) > 0:
			for _, name := range h.knowsOldData() {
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
