package plan

import (
	"cmp"
	"fmt"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// pendingRestore is what a restore that is not yet saved remembers of the world before it.
type pendingRestore struct {
	before, snapshot record.Record
	stateBefore      []byte
	// live is set if the data that it replaces can be saved first.
	live bool
	// version is what cluster.yml asks for.
	version string
}

// BeginRestore makes the restore's record the current one, in memory only, so that hosts are judged by it.
// GoalRestore then does all that can fail without harm, and saves that record.
func (w *World) BeginRestore(file config.Cluster, snapshot record.Record, db Database) error {
	highest, err := w.HighestSerial()
	if err = cmp.Or(w.RestoreGates(snapshot), err); err != nil {
		return err
	}
	w.pending = &pendingRestore{
		before: w.Record, snapshot: snapshot, stateBefore: w.StateFile,
		live: w.Etcd().Quorum() && w.CanSnapshot(), version: file.KubernetesVersion,
	}
	r := w.RestoreRecord(snapshot, db, highest)
	if r.Config == nil && file.PrefixPath != "" && file.PrefixPath != "/" {
		r.Pinned.PrefixPath = file.PrefixPath // new hosts may be laid out differently
	}
	if r.Keys, _, err = r.Keys.WithAdmin(w.IssueTime()); err != nil {
		return err
	}
	w.SetRecord(r, nil)
	if err := w.Resolve(file); err != nil {
		return Conclude(w.Paths.Config+" does not fit the cluster in the snapshot", strings.Split(err.Error(), "\n"),
			"Mend the file, or choose another snapshot")
	}
	w.API, w.Request.Goal = API{}, GoalRestore
	w.Run.Forget()
	return w.restoreRefusal()
}

// ReplacedState is the state file in use before the pending restore.
func (w *World) ReplacedState() []byte { return w.pending.stateBefore }

func (p *planner) prepareRestore() {
	if p.pending == nil {
		return
	}
	if p.Refusal = p.restoreRefusal(); p.Refusal != nil {
		return
	}
	if p.Run.anyFailed(func(s Step) bool { return !s.Optional() }) {
		p.block("Put this right, and run the command again")
		return
	}
	// The components' images are fetched while the old cluster still runs.
	for _, h := range only(p.Wanted(AnyNode), (*Host).Usable) {
		for _, name := range machine.Components() {
			if h.Wants(name) && !h.HasImage(h.Want.Components[name].Container.Image) {
				p.fetchImage(h, name)
			}
		}
	}
	seed, lastSnapshot := p.Record.Etcd.Seed, Action{Kind: Snapshot, Name: BeforeRestore}
	switch {
	case !p.idle():
	case !p.Run.Did(TryRestore, seed, ""):
		p.add(PhaseEtcd, Action{Kind: TryRestore, Host: seed}, "etcd must accept it, and the disk have room")
	case p.pending.live && p.Run.done[lastSnapshot] == 0 && !p.Run.failed[lastSnapshot]:
		p.add(PhaseEtcd, lastSnapshot, "the data is about to be replaced")
	default:
		p.add(PhaseEtcd, Action{Kind: Save, Name: amendRestore}, "from here any `rke up` finishes the restore")
	}
}

func trialDetails(w *World, s *Step, _ *Host) {
	unfinished := w.pending.before.Etcd.Restore
	s.KeepUpload = unfinished != nil && unfinished.HostPath == w.Record.Etcd.Restore.HostPath
}

func saveDetails(w *World, s *Step, _ *Host) {
	if s.BeginsRestore() {
		s.Warnings = w.restoreWarnings()
	}
}

// commitRestore completes the record of RestoreRecord, once cluster.yml is resolved against it.
func (w *World) commitRestore() (r record.Record, err error) {
	r = w.Record
	w.recordConfig(&r)
	if r = w.retire(r); w.needsNewEtcdCA(r.Etcd.Fenced) {
		r.Keys, err = r.Keys.WithNewEtcdCA(w.IssueTime())
	}
	return r, err
}

// restoreWarnings say what an operator may not expect of the pending restore.
func (w *World) restoreWarnings() (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	before, snapshot := w.pending.before, w.pending.snapshot
	for _, f := range w.Run.failures {
		warn("Going on without a snapshot of the present data, which is set aside on each host: %v", f.Err)
	}
	if before.Exists() && before.ID() != snapshot.ID() {
		warn("The snapshot is of another cluster than the state file, and its keys replace those")
	}
	var others []string
	for _, n := range snapshot.Nodes() {
		if w.Host(n.Address) == nil {
			others = append(others, n.Address)
		}
	}
	if len(others) > 0 {
		warn("These hosts of the snapshot's cluster are not contacted; if they still run, "+
			"both clusters have the same keys: %s", strings.Join(others, ", "))
	}
	if fenced := w.retire(w.Record).Etcd.Fenced; w.needsNewEtcdCA(fenced) {
		warn("etcd gets a new CA, which shuts out every earlier key, such as that of a host that was not stopped. " +
			"Copies of etcd's client certificates must be replaced")
	} else if len(fenced) > 0 {
		warn("With single_ca or an etcd CA of yours, these hosts' keys still open etcd. Do not let them boot: %s",
			strings.Join(fenced, ", "))
	}
	if asked, running := w.pending.version, w.Config.KubernetesVersion; asked != "" && !sameVersion(asked, running) {
		warn("The cluster comes back on the snapshot's %s. The next `rke up` changes that, "+
			"unless you set kubernetes_version to it", running)
	}
	if reason := w.encryptionChange(); reason != "" {
		warn("The cluster comes back with the snapshot's encryption settings. "+
			"The next `rke up` changes them, since %s", reason)
	}
	if hosts := w.onDockerRuntime(); len(hosts) > 0 {
		warn("Pods restart without a drain, as these nodes move from cri-dockerd to containerd: %s", Names(hosts))
	}
	return append(warnings, w.encryptionLost(before)...)
}

// sameVersion reports whether a version in cluster.yml, which may be a bare minor or have a suffix, is this one.
func sameVersion(asked, running string) bool {
	if v, err := config.ParseVersion(asked); err == nil {
		return v.String() == running
	}
	return strings.HasPrefix(running, "v"+strings.TrimLeft(asked, "vV")+".")
}

// RestorePending reports whether a restore was begun, and the cluster is not yet committed to it.
func (w *World) RestorePending() bool { return w.pending != nil }

// RestoreQuestion is what to ask before a restore, or "" if there is nothing to lose.
func (w *World) RestoreQuestion(name string) string {
	inUse := only(w.Wanted(AnyNode), func(h *Host) bool { return h.Seen() && !h.Blank() })
	if len(inUse) == 0 {
		return ""
	}
	return fmt.Sprintf("This stops cluster %q on %s, and replaces its data by snapshot [%s].\nRestore the snapshot",
		w.Config.ClusterName, Labels(inUse), name)
}
