package plan

import (
	"cmp"
	"fmt"
	"slices"

	"rke/internal/pure/record"
)

// The names of Snapshot steps that keep data which a command is about to end. Such a snapshot is never pruned.
const (
	BeforeRemove  = "remove"
	BeforeRestore = "restore"
)

// erasing is the form of a cleaning that takes a whole cluster away.
const erasing = "erase"

// Erases reports whether a cleaning also deletes volume data that lies inside a kubelet's container.
func (a Action) Erases() bool { return a.Kind == Clean && a.Form == erasing }

// removeCluster deletes the state file last, and only if every host is clean, so that a rerun can finish.
func (p *planner) removeCluster() {
	var r Removal
	if r, p.Refusal = p.Removal(); p.Refusal != nil {
		return
	}
	if !p.Request.SkipSnapshot && p.CanSnapshot() && !p.Run.Did(Snapshot, "", BeforeRemove) {
		if p.add(PhaseEtcd, Action{Kind: Snapshot, Name: BeforeRemove}, "the data is about to be erased"); p.idle() {
			p.block("To do without this snapshot, add --skip-snapshot")
		}
		return
	}
	if p.StateFileLags {
		p.add(PhaseState, Action{Kind: WriteLocal, Name: p.Paths.State}, "a rerun needs it once the hosts are erased")
		return
	}
	for _, h := range r.Erase {
		if !p.Run.Did(Clean, h.Node.Address, "") {
			p.add(PhaseRemove, Action{Kind: Clean, Host: h.Node.Address, Form: erasing}, "the cluster is removed")
		}
	}
	if !p.idle() {
		return
	}
	for _, h := range r.Unreachable {
		p.block("%s was not cleaned: %s", h.Label(), h.Unreachable)
	}
	if len(p.Blocked) > 0 || p.Run.Halted() {
		p.block("The state file is kept. Run `rke remove` again to finish")
		return
	}
	for _, path := range []string{p.Paths.Kubeconfig, p.Paths.State} {
		if !p.Run.Did(DeleteLocal, "", path) {
			p.add(PhaseRemove, Action{Kind: DeleteLocal, Name: path}, "no host holds the cluster any more")
		}
	}
}

// hasOwnEtcd reports whether there is data of which rke takes snapshots.
func (w *World) hasOwnEtcd() bool {
	return w.Record.Etcd.Stage == record.Formed && !w.Config.ExternalEtcd()
}

// CanSnapshot reports whether a member of ours can still serve its data.
func (w *World) CanSnapshot() bool { return w.hasOwnEtcd() && len(w.SnapshotSources()) > 0 }

// RemovalWarnings say what an operator may not expect of a removal.
func (w *World) RemovalWarnings(r Removal) (warnings []string) {
	for _, warning := range w.StrandedWarnings() {
		warnings = append(warnings, warning+". Removing the cluster deletes it")
	}
	if !w.Request.SkipSnapshot && w.hasOwnEtcd() && !w.CanSnapshot() {
		warnings = append(warnings, "No etcd member answers, so no snapshot is taken first")
	}
	for _, h := range r.Forgotten {
		warnings = append(warnings,
			h.Label()+" left the cluster earlier and still cannot be reached; its keys and data stay on it")
	}
	return warnings
}

// Removal is what `rke remove` does to each host.
type Removal struct {
	Erase []*Host
	// Unreachable hosts keep the removal from finishing; Forgotten ones left the cluster earlier.
	Unreachable, Forgotten []*Host
}

// Removal passes the ownership gate, and then chooses the hosts to erase.
func (w *World) Removal() (Removal, error) {
	var r Removal
	if err := w.removalRefusal(); err != nil {
		return r, err
	}
	for _, h := range w.Hosts {
		switch {
		case h.Departed && !h.Seen() && !lists(w.Record.Nodes(), h.Node.Address):
			r.Forgotten = append(r.Forgotten, h)
		case !h.Seen():
			r.Unreachable = append(r.Unreachable, h)
		case !w.mayErase(h) && (h.Foreign != "" || h.Blank() && !w.shared.known[h.Node.Address]):
			// Whatever is on it, this cluster did not put it there.
		case !slices.ContainsFunc(r.Erase, func(other *Host) bool { return SameMachine(h, other) }):
			r.Erase = append(r.Erase, h)
		}
	}
	if err := w.strandedRefusal(r.Erase); err != nil {
		return Removal{}, err
	}
	return r, nil
}

// strandedRefusal keeps the promise that hostPath volumes outlast a removal.
func (w *World) strandedRefusal(erased []*Host) error {
	holders := only(erased, func(h *Host) bool { return h.hasStrandedData() && !w.mayErase(h) })
	if len(holders) == 0 {
		return nil
	}
	var lines Problems
	for _, h := range holders {
		lines = append(lines, h.strandedMessage())
	}
	return append(lines, "To delete that data with the cluster, or once you have saved it with `docker cp`, "+
		"add --clean-host "+flagValue(holders))
}

func (w *World) removalRefusal() error {
	foreign := w.foreignHosts()
	if !w.Record.Exists() {
		// A host that has lost its files may still run a cluster's containers.
		foreign = only(w.Hosts, func(h *Host) bool { return h.Seen() && !h.Blank() && !w.mayErase(h) })
	}
	if len(foreign) == 0 {
		return cmp.Or(w.Ownership(), w.OmittedHosts("remove"))
	}
	cause := "the state file is not that of every host: " + describeForeign(foreign)
	if !w.Record.Exists() {
		cause = "there is no state file to say which cluster is meant, and these hosts are in use: " + Labels(foreign)
	}
	return fmt.Errorf("%s. To remove that cluster, use its own directory, "+
		"or list all its hosts and no others (for RKE1's, also run `rke util get-state-file`). "+
		"To erase these hosts whatever they hold, add --clean-host %s", cause, flagValue(foreign))
}

// OmittedHosts refuses a command that ends the running cluster, if cluster.yml leaves out hosts that
// still hold it. That is what a rehearsal's file looks like beside production's state.
func (w *World) OmittedHosts(command string) error {
	omitted := only(w.dropped(), func(h *Host) bool {
		return h.inUse() || !h.Seen() && h.Etcd.Healthy && w.Etcd().Quorum()
	})
	if len(omitted) == 0 {
		return nil
	}
	return fmt.Errorf("the state file's cluster also runs on %s, which cluster.yml leaves out and `%s` would erase. "+
		"To rehearse, use a directory without this state file, and none of its hosts. "+
		"Otherwise list those hosts, or add --clean-host %s",
		Labels(omitted), command, flagValue(omitted))
}

// StateToRemoveBy stands in for a missing state file with the hosts' copy, if cluster.yml lists
// exactly the hosts of that cluster.
func (w *World) StateToRemoveBy() (StateCopy, bool) {
	c, found, _ := w.OnlyState() // without one, Removal names the hosts
	same := found && len(c.Nodes()) == len(w.Hosts) &&
		!slices.ContainsFunc(w.Hosts, func(h *Host) bool { return !lists(c.Nodes(), h.Node.Address) })
	return c, same
}

// RemovalQuestion names the cluster and its hosts.
func (w *World) RemovalQuestion(r Removal) string {
	name := w.Config.ClusterName
	if recorded := w.Record.Config; recorded != nil {
		name = recorded.ClusterName
	}
	if len(r.Erase) == 0 {
		return fmt.Sprintf("No host within reach holds cluster %q.\n"+
			"Are you sure you want to remove Kubernetes cluster", name)
	}
	return fmt.Sprintf("This erases cluster %q, with its pods, keys and etcd data, from %s.\n"+
		"Are you sure you want to remove Kubernetes cluster", name, Labels(r.Erase))
}
