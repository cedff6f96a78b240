package plan

import (
	"fmt"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// movedEtcd refuses to start etcd anywhere but on the data that it last wrote.
func (p *planner) movedEtcd() error {
	if p.Record.Etcd.Stage == record.Restoring {
		return nil
	}
	for _, h := range p.wantedEtcd() {
		if _, dir, ok := h.WAL(); ok && h.Usable() && h.Want.Err == nil && dir != h.Want.EtcdDirs.WAL {
			return fmt.Errorf("on %s etcd's log is in %s, but cluster.yml puts it in %s. "+
				"Put etcd's data-dir, wal-dir and binds back, or move the data on that host while its etcd is stopped",
				h.Label(), dir, h.Want.EtcdDirs.WAL)
		}
		if err := p.EtcdCopy(h); err != nil {
			return err
		}
	}
	return nil
}

// EtcdCopy refuses directories that hold a log but are not those that the host's etcd last ran on. A copy has
// the IDs of its original and passes every check, so only the original's absence shows that the data was moved.
func (w *World) EtcdCopy(h *Host) error {
	wanted := h.Want.EtcdDirs
	used, known := w.etcdDirsInUse(h)
	if !known || used == wanted || !h.Usable() || h.Want.Err != nil || w.Record.Etcd.Stage != record.Formed {
		return nil
	}
	_, hasCopy := h.Disk.WALs[wanted.WAL]
	wal, hasOriginal := h.Disk.WALs[used.WAL]
	what, from, to := "data", used.Data, wanted.Data
	if from == to {
		what, from, to = "log", used.WAL, wanted.WAL
	}
	switch {
	case !hasCopy || w.isRetired(wal):
		return nil
	case hasOriginal && used.WAL != wanted.WAL, h.Etcd.Answers:
		return fmt.Errorf("on %s etcd's %s is in %s, but cluster.yml puts it in %s, and what lies there may be an "+
			"older copy. Put etcd's data-dir, wal-dir and binds back. Or, on that host, "+
			"stop etcd and move the %[2]s in place of that copy, so that none is left in %[3]s",
			h.Label(), what, from, to)
	}
	return nil
}

// etcdDirsInUse goes by the host's container, or else by the file last acted on.
func (w *World) etcdDirsInUse(h *Host) (machine.EtcdDirs, bool) {
	if h.Has(machine.Etcd) {
		dirs, err := services.EtcdDirsOf(h.Instances[machine.Etcd].Container)
		return dirs, err == nil
	}
	if !listsAs(w.Record.Nodes(), h, config.Node.IsEtcd) {
		return machine.EtcdDirs{}, false
	}
	// The record holds no variables, and ETCD_DATA_DIR may be one.
	recorded := *w.Record.Config
	recorded.Services.Etcd.ExtraEnv = w.Config.Services.Etcd.ExtraEnv
	dirs, err := services.EtcdDirsFor(&recorded, h.Prefix)
	return dirs, err == nil
}

// movedPrefix refuses to point the API servers at keys of etcd that do not hold the cluster's objects.
// A restore has looked for the objects in its snapshot.
func (p *planner) movedPrefix() error {
	if p.Record.Etcd.Stage != record.Formed || p.Record.Config == nil {
		return nil
	}
	var inUse []string
	for _, h := range p.Hosts {
		if h.Usable() && h.Has(machine.APIServer) {
			inUse = append(inUse, services.EtcdPrefixOf(h.Instances[machine.APIServer].Container))
		}
	}
	// While a restore lasts, a server may be one from before it.
	if len(inUse) == 0 || p.Record.Etcd.Restore != nil {
		inUse = []string{services.EtcdPrefix(p.Record.Config)}
	}
	wanted, key := services.EtcdPrefix(p.Config), "services.kube-api.extra_args.etcd-prefix"
	if slices.Contains(inUse, wanted) {
		return nil
	}
	if p.Config.ExternalEtcd() {
		key = "services.etcd.path (or etcd-prefix, which overrides it)"
	}
	return fmt.Errorf("the cluster's objects are under %s in etcd, but cluster.yml puts them under %s, so the "+
		"cluster would come up empty. Set %s back to %[1]s; to change it, build a new cluster",
		inUse[0], wanted, key)
}
