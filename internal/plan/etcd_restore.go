package plan

import "rke/internal/pure/machine"

// restore replaces the cluster by a new one that holds the snapshot. All that remembers the
// old data is stopped first. Pods' containers run on, with no kubelet.
func (p *planner) restore() {
	seed := p.Host(p.Record.Etcd.Seed)
	if !wantsEtcd(seed) || !seed.changeable() {
		p.block("the restore of %s cannot go on, because the snapshot lies on %s, which is not a reachable etcd host. "+
			"Bring it back, or run `rke etcd snapshot-restore` again", p.Record.Etcd.Restore.Name, p.Record.Etcd.Seed)
		return
	}
	if !p.restored(seed) && !p.requireOldHostsSeen() {
		return
	}
	const reason = "a snapshot is being restored"
	stopped := true
	hosts := only(p.Hosts, func(h *Host) bool { return !p.isAlias(h) })
	for _, h := range hosts {
		for _, name := range h.componentsWithOldData() {
			stopped = false
			p.remove(PhaseEtcd, h, name, reason)
		}
	}
	if !stopped || p.Run.phaseBusy(PhaseEtcd) {
		return
	}
	for _, h := range hosts {
		if h.Usable() && (h.hasWAL() || h.Has(machine.Etcd)) && (h != seed || !p.restored(seed)) {
			stopped = false
			p.etcdStep(SetAside, h, reason)
		}
	}
	switch {
	case !stopped:
	case !seed.hasWAL():
		if p.ensureInstalled(seed, machine.Etcd) {
			p.etcdStep(Restore, seed, reason)
		}
	default:
		p.finishSeed(seed)
	}
}

// restored relies on a restore retiring every cluster ID that it sees before it begins.
func (p *planner) restored(seed *Host) bool {
	wal, dir, ok := seed.WAL()
	return ok && dir == seed.Want.EtcdDirs.WAL && wal.ClusterID != 0 && !p.isRetired(wal)
}
