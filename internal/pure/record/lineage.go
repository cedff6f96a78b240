package record

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
)

// A lineage is one cluster's line of states. Keys cannot name it: a restore on spare hosts has production's.
const lineageBytes = 16

// NewLineage names a cluster that shares no host with any other.
func NewLineage() string {
	id := make([]byte, lineageBytes)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}

// deriveLineage gives a state that has none the lineage that every other checkout of it arrives at.
// etcd's cluster ID tells a restored copy from its original; where there is none, the keys must do.
func (r *Record) deriveLineage() {
	r.Lineage, r.Derived, r.Unmigrated = r.derivedLineage(), true, true
}

func (r Record) derivedLineage() string {
	source := "keys " + r.ID()
	switch {
	case r.Etcd.ClusterID != 0:
		source = "etcd " + r.Etcd.ClusterID.String()
	case r.Etcd.Stage == Restoring:
		source = "restore " + r.Etcd.Token
	}
	sum := sha256.Sum256([]byte(source))
	return hex.EncodeToString(sum[:lineageBytes])
}

// LineageToSave is the lineage of the states that follow this one. RKE1's file does not say etcd's
// cluster ID, which has since been learnt from the hosts.
func (r Record) LineageToSave() string {
	if r.FromRKE1 {
		return r.derivedLineage()
	}
	return r.Lineage
}

// Succeeds reports whether r may be what became of a state that had no lineage. A derived lineage
// changes with each founding and restore, so this follows etcd's IDs instead. A rehearsal succeeds
// its original too: only the list of hosts tells them apart.
func (r Record) Succeeds(old Record) bool {
	sameKeys := r.ID() == old.ID() || slices.Contains(r.FormerIDs, old.ID())
	return old.Unmigrated && sameKeys && r.HadEtcd(old.Etcd.ClusterID)
}

// HadEtcd reports whether an etcd cluster is the present one or one that a restore replaced.
// An ID that is not known rules nothing out.
func (r Record) HadEtcd(id ID) bool {
	return id == 0 || id == r.Etcd.ClusterID || slices.Contains(r.Etcd.Retired, id)
}

// Owns reports whether a snapshot that packs this state is of r's lineage, or of one that r was restored from.
func (r Record) Owns(packed Record) bool {
	return packed.Lineage == r.Lineage || slices.Contains(r.Ancestors, packed.Lineage) || r.Succeeds(packed)
}
