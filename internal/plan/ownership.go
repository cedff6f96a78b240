package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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

func (p *planner) lostState() error { return p.LostState() }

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
