package plan

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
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
		return !s.Answers || s.Learner || corrupt || quorum && !s.Healthy || record.ID(s.ClusterID) != w.Record.Etcd.ClusterID
	})
	slices.SortStableFunc(sources, func(a, b *Host) int { return cmp.Compare(b.Etcd.Revision, a.Etcd.Revision) })
	return sources
}

// Survivors are the hosts that hold a voter's data of the recorded etcd cluster.
func (w *World) Survivors() []*Host {
	return slices.DeleteFunc(slices.Clone(w.Hosts), func(h *Host) bool {
		serves := h.Usable() && h.Etcd.Answers && record.ID(h.Etcd.ClusterID) == w.Record.Etcd.ClusterID
		return !serves && !w.holdsOurData(h) || h.Etcd.Learner || h.Departed && w.twinOf(h) != nil
	})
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
	r.FromRKE1, r.Unmigrated = false, false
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
	r.Ancestors, fenced = distinct(without(r.Ancestors, "")), distinct(slices.Concat(fenced, w.Request.Gone))
	w.checkout = record.Record{} // the gate has been passed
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

// RestoreOwnership is the ownership gate of a restore. Ask it under the record that the restore would replace.
func (w *World) RestoreOwnership(snapshot record.Record) error {
	if err := w.UntakenHosts(snapshot); err != nil {
		return err
	}
	if !w.replacesCurrent() {
		return w.endsLiveCluster(snapshot)
	}
	return cmp.Or(w.renamedCopy(), w.outdatedFile(), w.unknownControlPlane(), w.clonedHost(), w.OmittedHosts("a restore"))
}

// UntakenHosts refuses hosts that have the snapshot's keys and are not the state file's. Workers that
// outlived their control plane look just like a production address left in a rehearsal's file.
func (w *World) UntakenHosts(snapshot record.Record) error {
	keysID := snapshot.ID()
	untaken := only(w.Wanted(AnyNode), func(h *Host) bool {
		return h.Foreign != "" && h.hasKeysOf(snapshot, keysID) && !w.Request.TakeHosts[h.Node.Address]
	})
	for _, h := range w.Wanted(AnyNode) {
		if _, hasState := h.Disk.Files[machine.StateCopyFile]; hasState && h.Foreign != "" && w.Record.Exists() {
			return notTheStatesHost(h)
		}
	}
	if len(untaken) == 0 {
		return nil
	}
	return fmt.Errorf("there is a cluster with this snapshot's keys on %s, and its state file is not at hand. Nothing was changed. "+
		"For a rehearsal, take those hosts out of cluster.yml. To restore over that cluster, add --take-host %s",
		strings.Join(labels(untaken), ", "), flagValue(untaken))
}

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

// endsLiveCluster refuses to replace the state file of a cluster that still serves by that of its copy.
func (w *World) endsLiveCluster(snapshot record.Record) error {
	etcd := w.Etcd()
	if w.Record.ID() != snapshot.ID() || !etcd.Quorum() {
		return nil
	}
	var members []string
	for _, m := range etcd.Members {
		members = append(members, m.Label())
	}
	return fmt.Errorf("cluster.yml lists none of the state file's hosts, although its etcd has a quorum on %s. "+
		"Nothing was changed. To rehearse a restore, use a directory without this state file. To move the cluster to the new hosts, run `rke up`",
		strings.Join(members, ", "))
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
		if (h.hasWAL() || h.Has(machine.Etcd) || h.Has(machine.APIServer)) && (!h.Departed || w.twinOf(h) == nil) {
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

// CommitRestore completes the record of RestoreRecord, once cluster.yml is resolved against it.
func (w *World) CommitRestore() (r record.Record, err error) {
	r = w.Record
	w.recordConfig(&r)
	r = w.retire(r)
	// Should unstopped hosts boot again, their API servers would write to the new etcd as well as to their own.
	// A new lineage does not even know of them, and may have their addresses.
	if (len(r.Etcd.Fenced) > 0 || w.Record.Config == nil) && w.canShutOut(r) {
		r.Keys, err = r.Keys.WithNewEtcdCA(w.Now)
	}
	return r, err
}

func (w *World) canShutOut(r record.Record) bool {
	return !r.Keys.Custom() && !w.Config.Certificates.SingleCA
}

// MissingKeepers refuses a restore while an etcd or API server may run on that cannot be stopped:
// a new cluster ID shuts out old peers, but not their clients.
func (w *World) MissingKeepers() error {
	var lines, names []string
	for _, h := range w.Wanted(AnyNode) {
		if !h.Seen() && w.mayServe(h) {
			lines, names = append(lines, "  "+h.Label()+": "+h.Unreachable), append(names, h.Name())
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("these etcd or control plane hosts cannot be reached, and may still be serving the old data:\n%s\n"+
		"Nothing was changed. Bring them back; or make sure that they stay off, and delete them from cluster.yml or add --gone %s",
		strings.Join(lines, "\n"), strings.Join(names, ","))
}

// RestoreRefusal gives the reason, if there is one, not to begin the restore that the record describes.
func (w *World) RestoreRefusal() error {
	if err := w.MissingKeepers(); err != nil {
		return err
	}
	for _, h := range w.Wanted(AnyNode) {
		if h.Foreign != "" {
			return notTheStatesHost(h)
		}
		if err := cmp.Or(h.Want.Err, w.missingLeaf(h)); err != nil {
			return fmt.Errorf("host %s: %w. Nothing was changed", h.Label(), err)
		}
	}
	return Next(w).Refusal
}

func notTheStatesHost(h *Host) error {
	return fmt.Errorf("%s holds %s, which the state file does not know. Nothing was changed. To reuse the host, first run "+
		"`rke remove` for that cluster, from its own directory. To restore over that cluster, get its state with "+
		"`rke util get-state-file`", h.Label(), h.Foreign)
}

// missingLeaf finds a certificate that a host needs and that the operator has not supplied.
func (w *World) missingLeaf(h *Host) error {
	if !w.Record.Keys.Custom() {
		return nil
	}
	for _, name := range machine.Components() {
		for _, leaf := range h.Want.Components[name].Leaves {
			if _, err := w.Record.Keys.Issue(leaf, w.Now); err != nil {
				return err
			}
		}
	}
	return nil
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

// RestoreWarnings say what an operator may not expect of the restore that the record describes.
// before is the record that it replaces, and version is what cluster.yml asks for.
func (w *World) RestoreWarnings(before, snapshot, committed record.Record, version string) []string {
	var warnings, others []string
	if before.Exists() && before.ID() != snapshot.ID() {
		warnings = append(warnings, "The snapshot is of another cluster than the state file, and its keys replace those")
	}
	for _, n := range snapshot.Nodes() {
		if w.Host(n.Address) == nil {
			others = append(others, n.Address)
		}
	}
	if len(others) > 0 {
		warnings = append(warnings, "These hosts of the snapshot's cluster are not contacted; if they still run, both clusters have the same keys: "+strings.Join(others, ", "))
	}
	switch fenced := strings.Join(committed.Etcd.Fenced, ", "); {
	case committed.Keys.Authority(pki.EtcdCA) != w.Record.Keys.Authority(pki.EtcdCA):
		warnings = append(warnings, "etcd gets a new CA, which shuts out any host of the old cluster that was not stopped. "+
			"Copies of etcd's client certificates must be replaced")
	case fenced != "":
		warnings = append(warnings, "With custom certificates or single_ca, these hosts' keys still open etcd. Do not let them boot: "+fenced)
	}
	if running := w.Config.KubernetesVersion; version != "" && !sameVersion(version, running) {
		warnings = append(warnings, fmt.Sprintf("The cluster comes back on the snapshot's %s. The next `rke up` changes that, unless you set kubernetes_version to it", running))
	}
	if reason := w.encryptionChange(); reason != "" {
		warnings = append(warnings, "The cluster comes back with the snapshot's encryption settings. The next `rke up` changes them, since "+reason)
	}
	warnings = append(warnings, w.encryptionLost(before)...)
	return warnings
}

// Restored reports whether this run brought a restore to its end.
func (w *World) Restored() bool { return w.Run.Did(Save, "", amendRestored) }

// sameVersion reports whether a version in cluster.yml, which may be a bare minor or have a suffix, is this one.
func sameVersion(asked, running string) bool {
	if v, err := config.ParseVersion(asked); err == nil {
		return v.String() == running
	}
	return strings.HasPrefix(running, "v"+strings.TrimLeft(asked, "vV")+".")
}
