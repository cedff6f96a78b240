package plan

import (
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

func (p *planner) reconcileEtcd() {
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
	p.foundEtcd()
}

func (p *planner) etcdStep(kind Kind, h *Host, reason string) {
	p.add(PhaseEtcd, Action{Kind: kind, Host: h.Node.Address}, reason)
}

// foundEtcd brings up the seed alone. Nothing joins it or writes to it before the record says
// formed, so a seed that fails can be abandoned.
func (p *planner) foundEtcd() {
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
