package plan

import (
	"fmt"
	"maps"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// SnapshotRecipients are those of a snapshot that is taken now. A cluster.yml that has lost them decrypts nothing
// until `up` has acted on it.
func (w *World) SnapshotRecipients() []string {
	if keys := w.Config.EncryptTo(); len(keys) > 0 && !w.recipientsAreOutdated() {
		return keys
	}
	return w.Record.Config.EncryptTo()
}

// recipientsAreOutdated reports whether the cluster has got others since this directory last had its state.
func (w *World) recipientsAreOutdated() bool {
	had, present := w.localRecord.Config.EncryptTo(), w.Record.Config.EncryptTo()
	unedited := w.localRecord.Exists() && slices.Equal(had, w.Config.EncryptTo())
	return unedited && len(present) > 0 && !slices.Equal(had, present)
}

func (w *World) snapshotEncryptionEffects() []Effect {
	if len(w.Record.Config.EncryptTo()) > 0 && len(w.Config.EncryptTo()) == 0 {
		return each(StopsEncrypting, "")
	}
	return nil
}

// ownsSnapshot is false of one that another lineage has labelled. RKE1 labelled none.
func (w *World) ownsSnapshot(file machine.SnapshotFile) bool {
	marks := func(lineage string) bool { return machine.LineageMark(lineage) == file.Mark }
	return file.Mark == "" || marks(w.Record.Lineage) || slices.ContainsFunc(w.Record.Ancestors, marks)
}

// spreadSnapshots gives each etcd host the named snapshots that another has, once nothing else is left to do.
func (p *planner) spreadSnapshots() {
	if !p.quiet() || p.etcdBusy || p.Run.Halted() || p.Request.OnlyRotates {
		return
	}
	for _, address := range p.snapshotReceivers() {
		h := p.Host(address)
		lacking := p.lackingSnapshots(h)
		if len(lacking) > 0 && h.changeable() && !p.Run.Did(CopySnapshots, address, "") {
			reason := "it lacks " + someOf(slices.Sorted(maps.Keys(lacking)))
			p.add(PhaseSnapshots, Action{Kind: CopySnapshots, Host: address}, reason)
		}
	}
}

// lackingSnapshots has, by file name, the address of a host that has it.
func (w *World) lackingSnapshots(h *Host) map[string]string {
	lacking := map[string]string{}
	for _, other := range w.StayingEtcdHosts() {
		for _, file := range other.Disk.Snapshots {
			if file.Named && w.ownsSnapshot(file) && lacking[file.Name] == "" {
				lacking[file.Name] = other.Node.Address
			}
		}
	}
	for _, file := range h.Disk.Snapshots {
		delete(lacking, file.Name)
	}
	return lacking
}

func copyDetails(w *World, s *Step, h *Host) { s.Copies = w.lackingSnapshots(h) }

func predictCopies(_ *World, s Step, h *Host) error {
	for name := range s.Copies {
		h.Disk.Snapshots = append(h.Disk.Snapshots, machine.SnapshotFile{Name: name})
	}
	return nil
}

// Deletion is a snapshot to delete, and where its copies were found.
type Deletion struct {
	Name  string
	Hosts []string
	// Bucket is an s3:// URL, or empty.
	Bucket string
}

// deleteSnapshot needs every etcd host, since `up` would spread a copy that was missed.
func (p *planner) deleteSnapshot() {
	if p.Refusal = p.Ownership(); p.Refusal != nil {
		return
	}
	if unseen := only(p.Wanted(config.Node.IsEtcd), func(h *Host) bool { return !h.Seen() }); len(unseen) > 0 {
		p.Refusal = fmt.Errorf("%s cannot be reached, and `rke up` would bring the snapshot back from there. "+
			"Bring the host back, or take it out of the cluster first", Labels(unseen))
		return
	}
	d := p.Request.Deletion
	for _, address := range d.Hosts {
		if !p.Run.Did(DeleteSnapshot, address, d.Name) {
			p.add(PhaseSnapshots, Action{Kind: DeleteSnapshot, Host: address, Name: d.Name}, "--name")
		}
	}
	if d.Bucket != "" && !p.Run.Did(DeleteSnapshot, "", d.Name) {
		p.add(PhaseSnapshots, Action{Kind: DeleteSnapshot, Name: d.Name, Form: d.Bucket}, "--name")
	}
	if p.idle() && len(p.Run.failures) > 0 {
		p.block("Some copies are left: run the command again")
	}
}

func deleteSentence(s Step, _ *Host) string {
	if s.Host == "" {
		return "Delete snapshot {name} in " + s.Form
	}
	return ""
}
