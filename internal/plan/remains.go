package plan

import (
	"rke/internal/pure/machine"
)

// hasRemains reports whether a host that is not to run etcd keeps snapshots or old data, and so every key and Secret.
func (w *World) hasRemains(h *Host) bool {
	return h.Disk.Remains != machine.Remains{} && (h.Departed || !h.Node.IsEtcd()) && w.hasOwnEtcd() &&
		h.Usable() && !h.Frozen && !w.isAlias(h)
}

// sparesRemains gives the operator of a restore the time to look at its result: what was set aside may be newer.
func (w *World) sparesRemains() bool {
	return w.Record.Etcd.Restore != nil || w.Restored()
}

// SparedRemains are the hosts that the next `up` has to erase, after a restore.
func (w *World) SparedRemains() []*Host {
	return only(w.Hosts, func(h *Host) bool { return w.sparesRemains() && w.hasRemains(h) })
}

func (w *World) remainsAreDue(h *Host) bool {
	return w.hasRemains(h) && !w.sparesRemains() && !w.Request.OnlyRotates && len(w.snapshotReceivers()) > 0
}

// eraseRemains waits until etcd is where it is going to be, so that the snapshots end up there too.
func (p *planner) eraseRemains(h *Host) {
	_, isMember := p.etcd.on(h)
	if p.remainsAreDue(h) && !isMember && !p.etcdBusy && !h.Has(machine.Etcd) && !h.Has(machine.Snapshots) {
		p.add(PhaseCleanup, Action{Kind: EraseRemains, Host: h.Node.Address}, "they hold every key and Secret")
	}
}

func (w *World) snapshotReceivers() (addresses []string) {
	for _, m := range w.Etcd().Members {
		if stayingVoter(m) && m.Host.Usable() {
			addresses = append(addresses, m.address())
		}
	}
	return addresses
}

func remainsDetails(w *World, s *Step, h *Host) {
	s.Hosts, s.EraseSnapshots = w.snapshotReceivers(), h.Disk.Remains.Snapshots
	if h.Disk.Remains.SetAside {
		s.EtcdDirs = w.Layout().EtcdDirs(h)
	}
}

func predictNoRemains(_ *World, _ Step, h *Host) error {
	h.Disk.Remains = machine.Remains{}
	return nil
}
