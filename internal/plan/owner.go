package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// ownerMark is the content of a host's owner file. One file holds both, so that no kill parts them.
func ownerMark(keysID, lineage string) []byte { return []byte(keysID + "\n" + lineage + "\n") }

// owner reads the host's owner file. Format 1 wrote no lineage, and RKE1 no file.
func (h *Host) owner() (keysID, lineage string) {
	keysID, lineage, _ = strings.Cut(strings.TrimSpace(string(h.Disk.Files[machine.OwnerFile].Content)), "\n")
	return keysID, strings.TrimSpace(lineage)
}

// marked reports whether the host has some cluster's owner file or CA.
func (h *Host) marked() bool {
	_, owned := h.Disk.Files[machine.OwnerFile]
	_, hasCA := h.Disk.Files[caFile]
	return owned || hasCA
}

// markDigest changes as soon as the host is given to another cluster.
func (h *Host) markDigest() string {
	mark, owned := h.Disk.Files[machine.OwnerFile]
	if !owned {
		mark = h.Disk.Files[caFile]
	}
	sum := sha256.Sum256(mark.Content)
	return hex.EncodeToString(sum[:16])
}

// hasKeysOf reports whether the host was given the keys of this record, by whichever lineage.
func (h *Host) hasKeysOf(r record.Record, keysID string) bool {
	if owner, _ := h.owner(); owner != "" {
		return owner == keysID || slices.Contains(r.FormerIDs, owner)
	}
	ca, hasCA := h.Disk.Files[caFile]
	return hasCA && r.Exists() && r.Keys.Trusts(string(ca.Content))
}

// nodeName is the name that the host's kubelet runs under, whatever cluster.yml calls it now.
func (h *Host) nodeName() string { return h.Flag(machine.Kubelet, "hostname-override") }

// foreign says what a host holds of another cluster, or returns "".
func (w *World) foreign(h *Host) string {
	keysID, _ := h.owner()
	switch {
	case !h.marked():
		return w.foreignLog(h)
	case w.owns(h):
		return "" // on a host of ours, etcd's own rules judge the data
	case h.hasKeysOf(w.Record, w.shared.clusterID):
		return "another cluster with the same keys (one was restored from the other's snapshot)"
	case keysID != "":
		return "the keys of cluster " + keysID
	}
	return "another cluster's keys"
}

func (w *World) foreignLog(h *Host) string {
	wal, dir, ok := h.WAL()
	if id := record.ID(wal.ClusterID); ok && !w.Config.ExternalEtcd() && (id == 0 || !w.Record.HadEtcd(id)) {
		return fmt.Sprintf("the data of etcd cluster %s in %s", id, dir)
	}
	return ""
}

// owns reports whether a marked host is of the record's lineage.
func (w *World) owns(h *Host) bool {
	r := w.Record
	keysID, lineage := h.owner()
	listed := w.shared.known[h.Node.Address]
	switch {
	case !r.Exists():
		return false
	case r.Claims[h.Node.Address] == h.markDigest():
		return true
	case lineage != "":
		return lineage == r.Lineage
	case !h.hasKeysOf(r, w.shared.clusterID):
		return false
	}
	// From here on the host is older than lineages, and may have missed a restore.
	if held, err := w.stateOn(h); err == nil && held.Exists() {
		return held.Lineage == r.Lineage || r.Derived && listed && r.Succeeds(held) && held.Serial <= r.Serial
	}
	if !r.Derived {
		// Only someone's deleting its owner file can have left a host of ours like this.
		return listed && keysID == "" && !h.RunByRKE1()
	}
	return listed || r.FromRKE1 || w.shared.knownNames[h.nodeName()]
}
