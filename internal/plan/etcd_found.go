package plan

import (
	"slices"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

func (p *planner) etcdPlane() {
	if p.Config.ExternalEtcd() {
		return
	}
	p.etcdBusy = true
	if p.Run.phaseBusy(PhaseEtcd) {
		return
	}
	if p.Record.Etcd.Stage == record.Formed {
		p.etcdBusy = p.maintainEtcd()
		return
	}
	p.found()
}

func (p *planner) etcdStep(kind Kind, h *Host, reason string) {
	p.add(PhaseEtcd, Action{Kind: kind, Host: h.Node.Address}, reason)
}

// found brings up the seed alone. Nothing joins it or writes to it before the record says
// formed, so a seed that fails can be abandoned.
func (p *planner) found() {
	seed := p.Host(p.Record.Etcd.Seed)
	switch {
	case p.Record.Etcd.Stage == record.None:
		p.nameSeed()
	case !wantsEtcd(seed):
		p.abandonSeed(seed, "the seed is no longer an etcd host")
	case !seed.changeable():
	case p.seedIsStuck(seed):
		p.abandonSeed(seed, "the seed does not become healthy")
	case seed.runsEtcdAs(services.FormFounder) && (!seed.Healthy(machine.Etcd) || !seed.hasWAL()):
		p.await(PhaseEtcd, seed, machine.Etcd)
	case !seed.hasWAL():
		p.start(PhaseEtcd, seed, machine.Etcd, services.FormFounder, "it founds the cluster")
	default:
		p.finishSeed(seed)
	}
}

func wantsEtcd(h *Host) bool { return h != nil && !h.Departed && h.Node.IsEtcd() }

func (h *Host) runsEtcdAs(form string) bool {
	return h.running(machine.Etcd) && h.Instances[machine.Etcd].Labels[machine.FormLabel] == form
}

// nameSeed meets data only where --rebuild-etcd allows it; any other has led to a refusal.
func (p *planner) nameSeed() {
	for _, h := range p.wantedEtcd() {
		if h.hasWAL() {
			p.etcdStep(SetAside, h, "--rebuild-etcd names it")
			return
		}
	}
	p.save(amendSeed, "", "etcd has not been founded")
}

// seedIsStuck reports whether beginning again may help, which is tried once a run.
func (p *planner) seedIsStuck(seed *Host) bool {
	address := seed.Node.Address
	if p.Run.Did(Save, "", amendAbandon) {
		return false
	}
	lostItsLog := !seed.hasWAL() && p.Run.Did(AwaitComponent, address, machine.Etcd)
	// Data that this run did not make may be what stops it.
	hadOldData := seed.hasWAL() && !p.Run.startedAs(address, services.FormFounder) || p.Run.Did(SetAside, address, "")
	return lostItsLog || hadOldData && p.Run.failedAt(AwaitComponent, address, machine.Etcd)
}

func (p *planner) finishSeed(seed *Host) {
	if p.bringUp(PhaseEtcd, seed, machine.Etcd, true) {
		p.save(amendFormed, "", "the seed is healthy")
	}
}

func (p *planner) abandonSeed(seed *Host, reason string) {
	if seed != nil && seed.Usable() && (seed.hasWAL() || seed.Has(machine.Etcd)) {
		p.etcdStep(SetAside, seed, reason)
		return
	}
	p.save(amendAbandon, "", reason)
}

// restore replaces the cluster by a new one that holds the snapshot. All that remembers the
// old data is stopped first. Pods keep running.
func (p *planner) restore() {
	seed := p.Host(p.Record.Etcd.Seed)
	if !wantsEtcd(seed) || !seed.changeable() {
		p.block("the restore of %s cannot go on, because the snapshot lies on %s, which is not a reachable etcd host. "+
			"Bring it back, or run `rke etcd snapshot-restore` again", p.Record.Etcd.Restore.Name, p.Record.Etcd.Seed)
		return
	}
	if !p.restored(seed) && p.oldClusterMayServe() {
		return
	}
	const reason = "a snapshot is being restored"
	stopped := true
	hosts := slices.DeleteFunc(slices.Clone(p.Hosts), func(h *Host) bool { return h.Departed && p.twinOf(h) != nil })
	for _, h := range hosts {
		for _, name := range h.knowsOldData() {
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
	return ok && dir == seed.Want.EtcdDirs.WAL && wal.ClusterID != 0 && !slices.Contains(p.Record.Etcd.Retired, record.ID(wal.ClusterID))
}
