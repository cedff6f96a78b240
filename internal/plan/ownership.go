package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/config"
	"rke/internal/machine"
	"rke/internal/record"
)

// foreign says what a host holds of another cluster, or returns "".
func (w *World) foreign(h *Host) string {
	owner := strings.TrimSpace(string(h.Disk.Files[machine.OwnerFile].Content))
	ca, hasCA := h.Disk.Files[caFile]
	ours := false
	switch {
	case owner != "":
		if ours = owner == w.shared.clusterID || slices.Contains(w.Record.FormerIDs, owner); !ours {
			return "the keys of cluster " + owner
		}
	case hasCA:
		if ours = w.Record.Exists() && w.Record.Keys.Trusts(string(ca.Content)); !ours {
			return "another cluster's keys"
		}
	}
	// On a host of ours, etcd's own rules judge the data.
	wal, dir, ok := h.WAL()
	id := record.ID(wal.ClusterID)
	if ok && !ours && !w.Config.ExternalEtcd() && (id == 0 || id != w.Record.Etcd.ClusterID && !slices.Contains(w.Record.Etcd.Retired, id)) {
		return fmt.Sprintf("the data of etcd cluster %s in %s", id, dir)
	}
	return ""
}

func (p *planner) lostState() error { return cmp.Or(p.LostState(), p.copiedState()) }

// sharesHost reports whether cluster.yml lists a host of the recorded cluster, under whatever address.
func (w *World) sharesHost() bool {
	return slices.ContainsFunc(w.Wanted(AnyNode), func(h *Host) bool {
		_, owned := h.Disk.Files[machine.OwnerFile]
		_, hasCA := h.Disk.Files[caFile]
		return h.Usable() && (owned || hasCA) ||
			slices.ContainsFunc(w.Record.Nodes(), func(n config.Node) bool { return n.Address == h.Node.Address })
	})
}

// copiedState refuses what looks like a new cluster's file beside a live cluster's state. New hosts
// alone do not: that is how a cluster is moved.
func (w *World) copiedState() error {
	if w.Record.Etcd.Stage != record.Formed || w.Record.Config == nil {
		return nil
	}
	was, now := w.Record.Config.ClusterName, w.Config.ClusterName
	if was == "" || was == now || w.sharesHost() {
		return nil
	}
	return fmt.Errorf("the state file is that of cluster %q, but cluster.yml names %q and lists none of that cluster's hosts. Nothing was changed. "+
		"To build a new cluster, use a directory without this state file. To move %[1]q to these hosts and clean its present ones, "+
		"set cluster_name back, run `rke up`, and rename it afterwards", was, now)
}

// LostState refuses a state file that does not belong to the hosts of cluster.yml. The hosts that
// only the file itself lists prove nothing: another cluster's state lists that cluster's.
func (w *World) LostState() error {
	var foreign []string
	ours := false
	for _, h := range w.Wanted(AnyNode) {
		if h.Foreign != "" && !w.Request.CleanHosts[h.Node.Address] {
			foreign = append(foreign, h.Label()+" holds "+h.Foreign)
		}
		ours = ours || h.Usable() && !h.Blank()
	}
	if len(foreign) == 0 || ours && w.Record.Etcd.Stage == record.Formed {
		return nil
	}
	cause := "there is no state file, but the hosts are in use"
	if w.Record.Exists() {
		cause = "the state file is not that of the cluster on the hosts"
	}
	return errors.New(cause + ": " + strings.Join(foreign, "; ") + ". Nothing was changed. " +
		"If this is your cluster, rebuild its state file with `rke util get-state-file`. " +
		"To erase a host and use it for a new cluster, run `rke up --clean-host HOST`")
}

// foreignHosts cleans the hosts that the operator named and reports the others.
func (p *planner) foreignHosts() {
	for _, h := range p.Wanted(AnyNode) {
		switch {
		case h.Foreign == "":
		case p.Request.CleanHosts[h.Node.Address]:
			p.add(PhaseCleanup, Action{Kind: Clean, Host: h.Node.Address}, "it holds "+h.Foreign+", and --clean-host names it")
		default:
			p.block("host %s holds %s and was left alone. To erase that and use the host here, run `rke up --clean-host %s`",
				h.Label(), h.Foreign, h.Name())
		}
	}
}
