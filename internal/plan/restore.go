package plan

import (
	"cmp"
	"crypto/rand"
	"maps"
	"path"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

const (
	// revisionGap is more writes than any watcher can have seen since the last known revision.
	revisionGap = 1_000_000_000
	// serialGap outranks the state on hosts that cannot be asked now and may come back.
	serialGap = 10_000
)

// SnapshotSources are the members that can serve a snapshot, the most advanced first: the healthy
// ones or, with no quorum, those that still answer.
func (w *World) SnapshotSources() []*Host {
	quorum := w.Etcd().Quorum()
	sources := slices.DeleteFunc(slices.Clone(w.Hosts), func(h *Host) bool {
		s := h.Etcd
		corrupt := slices.Contains(s.Alarms, machine.EtcdAlarm{MemberID: s.MemberID, Kind: "CORRUPT"})
		ours := record.ID(s.ClusterID) == w.Record.Etcd.ClusterID
		return !s.Answers || !ours || s.Learner || corrupt || quorum && !s.Healthy
	})
	slices.SortStableFunc(sources, func(a, b *Host) int { return cmp.Compare(b.Etcd.Revision, a.Etcd.Revision) })
	return sources
}

// Database describes a verified snapshot.
type Database struct {
	Name, Digest string
	Revision     int64
	HasChecksum  bool
}

// RestoreRecord joins what a snapshot's record says of the data with what the current one says of the
// hosts. The snapshot's own hosts are dropped: they may still run the cluster of which this is a copy.
func (w *World) RestoreRecord(snapshot record.Record, db Database, highestSerial uint64) record.Record {
	r, current := snapshot, w.Record
	revision := max(db.Revision, r.Etcd.LastRevision, current.Etcd.LastRevision)
	for _, h := range w.Hosts {
		revision = max(revision, h.Etcd.Revision)
	}
	revision += revisionGap
	retired := slices.Concat(r.Etcd.Retired, []record.ID{r.Etcd.ClusterID})
	r.Serial = max(r.Serial, current.Serial, highestSerial) + serialGap
	r.FromRKE1, r.Unmigrated, r.Maintenance = false, false, nil
	r.Keys = r.Keys.WithNewerTokenKeys(current.Keys)
	r.Config, r.Departed, r.Moved, r.FormerIDs, r.HostKeys = nil, nil, nil, nil, current.HostKeys
	r.Claims, r.Ancestors = w.claims(r), slices.Concat(r.Ancestors, []string{r.Lineage})
	r.Lineage, r.Derived = record.NewLineage(), false
	var fenced []string
	if w.replacesCurrent() {
		r.Lineage, r.Derived, r.Ancestors = current.LineageToSave(), current.Derived, current.Ancestors
		r.Config, r.Departed, r.Moved = current.Config, current.Departed, current.Moved
		r.Pinned.PrefixPath, fenced = current.Pinned.PrefixPath, current.Etcd.Fenced
		r.FormerIDs = without(slices.Concat(current.FormerIDs, []string{current.ID()}), r.ID())
		retired = slices.Concat(retired, current.Etcd.Retired, []record.ID{current.Etcd.ClusterID})
		for _, h := range w.Hosts {
			if !h.Seen() && w.mayServe(h) {
				fenced = slices.Concat(fenced, []string{h.Node.Address})
			}
		}
	} else if current.Owns(snapshot) {
		r.Ancestors = slices.Concat(r.Ancestors, current.Ancestors, []string{current.Lineage})
	}
	for _, n := range w.gone() {
		if EtcdOrControlPlane(n) {
			fenced = slices.Concat(fenced, []string{n.Address})
		}
	}
	r.Ancestors, fenced = distinct(without(r.Ancestors, "")), distinct(fenced)
	w.localRecord = record.Record{} // the gate has been passed
	r.Takeover.Converting = slices.ContainsFunc(w.Wanted(AnyNode), func(h *Host) bool {
		return h.RunsDockerPods() || !h.Seen() && current.Takeover.Converting
	})
	r.Etcd = record.Etcd{
		Stage: record.Restoring, Token: rand.Text(), Retired: retired, Fenced: fenced, LastRevision: revision,
		Restore: &record.Restore{
			Name: db.Name, Digest: db.Digest, HostPath: path.Join(machine.RestoreDir, db.Digest+".db"),
			Bump: revision - db.Revision, SkipHash: !db.HasChecksum,
		},
	}
	if hosts := w.Wanted(config.Node.IsEtcd); len(hosts) > 0 {
		r.Etcd.Seed = hosts[0].Node.Address
	}
	return r
}

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// replacesCurrent reports whether a restore stays in the record's lineage. On none of its hosts it
// begins a new one, so that it can never touch them or their backups.
func (w *World) replacesCurrent() bool { return w.Record.Exists() && w.sharesHost() }

// claims has the hosts that a restore takes from another lineage. One with a copy of the state is not
// among them: the rest of its cluster has to be stopped too, which takes that state.
func (w *World) claims(snapshot record.Record) map[string]string {
	claims, keysID := w.openClaims(), snapshot.ID()
	for _, h := range w.Wanted(AnyNode) {
		_, hasState := h.Disk.Files[machine.StateCopyFile]
		if w.Request.TakeHosts[h.Node.Address] && h.Foreign != "" && h.hasKeysOf(snapshot, keysID) && !hasState {
			claims[h.Node.Address] = h.markDigest()
		}
	}
	return claims
}

// openClaims are those on hosts that may not yet bear our mark.
func (w *World) openClaims() map[string]string {
	claims := map[string]string{}
	for address, digest := range w.Record.Claims {
		if h := w.Host(address); h != nil && (!h.Seen() || h.markDigest() == digest) {
			claims[address] = digest
		}
	}
	return claims
}

// retire adds every etcd cluster seen on our hosts to the retired ones, so that the only other data
// there can be is the restored. It also notes the hosts that have to be stopped,
// and fences those that have dropped out since RestoreRecord.
func (w *World) retire(r record.Record) record.Record {
	ids := slices.Clone(r.Etcd.Retired)
	restore := *r.Etcd.Restore
	for _, h := range only(w.Hosts, (*Host).Usable) {
		for wal := range maps.Values(h.Disk.WALs) {
			ids = append(ids, record.ID(wal.ClusterID))
		}
		if (h.hasWAL() || h.Has(machine.Etcd) || h.Has(machine.APIServer)) && !w.isAlias(h) {
			restore.Stopping = append(restore.Stopping, h.Node.Address)
		}
		r.Etcd.Fenced = without(r.Etcd.Fenced, h.Node.Address)
	}
	for _, h := range w.Hosts {
		if !h.Seen() && w.mayServe(h) {
			r.Etcd.Fenced = distinct(slices.Concat(r.Etcd.Fenced, []string{h.Node.Address}))
		}
	}
	r.Etcd.Restore = &restore
	slices.Sort(ids)
	r.Etcd.Retired = slices.DeleteFunc(slices.Compact(ids), func(id record.ID) bool { return id == 0 })
	return r
}

// VersionForData chooses the Kubernetes version for a snapshot that came without its state, given the
// version of its newest kubelet. The control plane may have been one minor ahead of that, so a record
// that is just so far ahead stands, unless cluster.yml asks for the way back.
func VersionForData(recorded, wanted string, nodes config.Version) string {
	have, err := config.ParseVersion(recorded)
	want, _ := config.ParseVersion(wanted)
	if err == nil && (have.Minor == nodes.Minor || have.Minor == nodes.Minor+1 && want.Minor != nodes.Minor) {
		return recorded
	}
	return nodes.String()
}

// Restored reports whether this run brought a restore to its end.
func (w *World) Restored() bool { return w.Run.Did(Save, "", amendRestored) }
