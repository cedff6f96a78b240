package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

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
	return r, nil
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
	cause := "the state file is not that of every host: " + holdings(foreign)
	if !w.Record.Exists() {
		cause = "there is no state file to say which cluster is meant, and these hosts are in use: " + strings.Join(labels(foreign), ", ")
	}
	return fmt.Errorf("%s, so nothing was removed. To remove that cluster, use its own directory, or list all its hosts and no others "+
		"(for RKE1's, also run `rke util get-state-file`). To erase these hosts whatever they hold, add --clean-host %s", cause, flagValue(foreign))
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
	return fmt.Errorf("the state file's cluster also runs on %s, which cluster.yml leaves out and `%s` would erase. Nothing was changed. "+
		"To rehearse, use a directory without this state file, and none of its hosts. Otherwise list those hosts, or add --clean-host %s",
		strings.Join(labels(omitted), ", "), command, flagValue(omitted))
}

// StateToRemoveBy stands in for a missing state file with the hosts' copy, if cluster.yml lists
// exactly the hosts of that cluster.
func (w *World) StateToRemoveBy() (StateCopy, bool) {
	c, found, _ := w.OnlyState() // without one, Removal names the hosts
	same := found && len(c.Nodes()) == len(w.Hosts) &&
		!slices.ContainsFunc(w.Hosts, func(h *Host) bool { return !lists(c.Nodes(), h.Node.Address) })
	return c, same
}
