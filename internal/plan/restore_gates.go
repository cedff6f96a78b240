package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// RestoreOwnership is the ownership gate of a restore. Ask it under the record that the restore would replace.
func (w *World) RestoreOwnership(snapshot record.Record) error {
	if err := w.UntakenHosts(snapshot); err != nil {
		return err
	}
	if !w.replacesCurrent() {
		return w.endsLiveCluster(snapshot)
	}
	return cmp.Or(
		w.renamedCopy(), w.outdatedFile(), w.unknownControlPlane(), w.clonedHost(), w.OmittedHosts("a restore"),
	)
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
	return fmt.Errorf("there is a cluster with this snapshot's keys on %s, and its state file is not at hand. "+
		"For a rehearsal, take those hosts out of cluster.yml. To restore over that cluster, "+
		"add --take-host %s",
		Labels(untaken), flagValue(untaken))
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
		"To rehearse a restore, use a directory without this state file. "+
		"To move the cluster to the new hosts, run `rke up`",
		strings.Join(members, ", "))
}

// UnstoppableHosts refuses a restore while an etcd or API server may run on that cannot be stopped:
// a new cluster ID shuts out old peers, but not their clients.
func (w *World) UnstoppableHosts() error {
	for _, n := range w.gone() {
		if h := w.Host(n.Address); h != nil && h.Seen() {
			return fmt.Errorf("--gone names %s, which answers. Leave it out of --gone", h.Label())
		}
	}
	var lines, names []string
	for _, h := range w.Wanted(AnyNode) {
		if !h.Seen() && w.mayServe(h) {
			lines, names = append(lines, "  "+h.Label()+": "+h.Unreachable), append(names, h.Name())
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return Conclude("these etcd or control plane hosts cannot be reached, and may still be serving the old data", lines,
		"Bring them back; or make sure that they stay off, and delete them from cluster.yml or add --gone "+
			strings.Join(names, ","))
}

func notTheStatesHost(h *Host) error {
	return fmt.Errorf("%s holds %s, which the state file does not know. To reuse the host, "+
		"first run `rke remove` for that cluster, from its own directory. To restore over that cluster, "+
		"get its state with `rke util get-state-file`", h.Label(), h.Foreign)
}

// missingLeaf finds a certificate that a host needs and that the operator has not supplied.
func (w *World) missingLeaf(h *Host) error {
	if !w.Record.Keys.Custom() {
		return nil
	}
	for _, name := range machine.Components() {
		for _, leaf := range h.Want.Components[name].Leaves {
			if _, err := w.Record.Keys.Issue(leaf, w.IssueTime()); err != nil {
				return err
			}
		}
	}
	return nil
}

// RestoreGates are all that can be asked before the snapshot's record replaces the present one.
func (w *World) RestoreGates(snapshot record.Record) error {
	return cmp.Or(w.RestoreOwnership(snapshot), w.unadoptedHosts())
}

// unadoptedHosts refuses a restore that would take hosts over from RKE1 unasked.
func (w *World) unadoptedHosts() error {
	notOurs := w.Record.FromRKE1 || !w.Record.Exists()
	switch names := Names(w.onDockerRuntime()); {
	case w.Request.Adopt:
	case notOurs && slices.ContainsFunc(w.Wanted(AnyNode), (*Host).RunByRKE1):
		return errors.New("RKE1 runs these hosts, and this would take them over, with no way back. " +
			"Add --adopt to go ahead")
	case names != "":
		return fmt.Errorf("the takeover has yet to reach %s, and this would restart their pods without a drain. "+
			"Add --adopt to go ahead", names)
	}
	return nil
}

func (w *World) onDockerRuntime() []*Host {
	return only(w.Wanted(AnyNode), func(h *Host) bool { return h.FromRKE1(machine.Kubelet) })
}

// restoreRefusal gives the reason, if there is one, not to begin the restore that the record describes.
func (w *World) restoreRefusal() error {
	if err := w.UnstoppableHosts(); err != nil {
		return err
	}
	for _, h := range w.Wanted(AnyNode) {
		if h.Foreign != "" {
			return notTheStatesHost(h)
		}
		if err := cmp.Or(h.Want.Err, w.missingLeaf(h)); err != nil {
			return fmt.Errorf("host %s: %w", h.Label(), err)
		}
	}
	return w.plan(GoalUp).Refusal
}
