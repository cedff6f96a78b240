// Package record is the content of a .rkestate file: what cannot be learnt from the hosts
// or must not be lost with them.
package record

import (
	"slices"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/pki"
)

// Record is treated as a value: a change copies the maps and slices that it alters.
type Record struct {
	// Lineage says which hosts, copies of the state and snapshots are this cluster's.
	Lineage string `json:"lineage"`
	// Derived is set if the cluster is older than its lineage, so that a host of it may lack that mark.
	Derived bool `json:"derived,omitempty"`
	// Ancestors are the lineages whose snapshot this one began with.
	Ancestors []string `json:"ancestors,omitempty"`
	// Serial rises with each save, so that the newest of a lineage's copies is known.
	Serial      uint64        `json:"serial"`
	Pinned      config.Pinned `json:"pinned"`
	EtcdVersion string        `json:"etcdVersion,omitempty"`
	Keys        pki.Bundle    `json:"keys"`
	Issuer      string        `json:"serviceAccountIssuer"`
	Audiences   string        `json:"serviceAccountAudiences"`
	// SecondIssuer signs nothing, and its tokens are accepted.
	SecondIssuer string            `json:"secondServiceAccountIssuer,omitempty"`
	Encryption   Encryption        `json:"encryption,omitzero"`
	HostKeys     map[string]string `json:"sshHostKeys,omitempty"`
	Etcd         Etcd              `json:"etcd"`
	// Departed are hosts that left cluster.yml and have not been cleaned.
	Departed []config.Node `json:"departed,omitempty"`
	// Moved are the addresses among them whose disk has turned up at another. If one answers, that was a clone.
	Moved []string `json:"moved,omitempty"`
	// FormerIDs are the keys that a restore replaced, and that a host may still be marked with.
	FormerIDs []string `json:"formerIds,omitempty"`
	// Claims has, by address, a digest of the mark on each host that a restore takes from another lineage.
	Claims map[string]string `json:"claims,omitempty"`
	// CARotationBegan tells which pods may know only the old CA.
	CARotationBegan time.Time `json:"caRotationBegan,omitzero"`
	Takeover        Takeover  `json:"takeover,omitzero"`
	// PurgeDue is set while etcd's history and free pages may hold objects in clear, or under a dropped key.
	PurgeDue bool `json:"purgeDue,omitempty"`

	// Maintenance is the round of `rke maintain` that has not ended.
	Maintenance *Round `json:"maintenance,omitempty"`

	// Config is the cluster.yml last acted on, without secrets. It is stored where RKE1 had it.
	Config *config.Cluster `json:"-"`
	// FromRKE1 marks a file that RKE1 wrote and that we have not yet taken over.
	FromRKE1 bool `json:"-"`
	// Unmigrated marks a file that has no lineage: RKE1's, or one of format 1.
	Unmigrated bool `json:"-"`
}

// Encryption is the API servers' configuration, and the stages that remain of a change to it.
type Encryption struct {
	Config  string             `json:"config,omitempty"`
	Rewrite []string           `json:"rewrite,omitempty"` // resources to rewrite once all servers have Config
	Pending []encryption.Stage `json:"pending,omitempty"`
	// Undo is the config before the change, for as long as nothing is written with a new key.
	Undo *string `json:"undo,omitempty"`
}

// Changing reports whether a change is under way.
func (e Encryption) Changing() bool { return len(e.Rewrite)+len(e.Pending) > 0 }

// Stage is how far etcd has come.
type Stage string

// The stages. Only Formed lets a member join or an API server start.
const (
	None      Stage = ""
	Founding  Stage = "founding"
	Formed    Stage = "formed"
	Restoring Stage = "restoring"
)

// Etcd is the identity of the etcd cluster.
type Etcd struct {
	Stage     Stage  `json:"stage,omitempty"`
	Seed      string `json:"seed,omitempty"` // an address
	Token     string `json:"token,omitempty"`
	ClusterID ID     `json:"clusterId,omitempty"`
	// Retired are cluster IDs that a restore replaced; their data may be set aside.
	Retired []ID     `json:"retired,omitempty"`
	Restore *Restore `json:"restore,omitempty"`
	// Fenced are the addresses of hosts that a restore could not stop. No client is pointed at one until it has been.
	Fenced []string `json:"fenced,omitempty"`
	// Former has, by host, the addresses that its member answers at as well, until all clients and peers have moved.
	Former map[string][]string `json:"formerAddresses,omitempty"`
	// LastRevision is the highest revision that a restore has started from.
	LastRevision int64 `json:"lastRevision,omitempty"`
}

// Restore lasts from the moment a verified snapshot lies on the seed until the cluster runs on it.
type Restore struct {
	Name     string `json:"name"`
	Digest   string `json:"digest"`
	HostPath string `json:"hostPath"`
	Bump     int64  `json:"bump"`
	SkipHash bool   `json:"skipHash,omitempty"`
	// Stopping are the addresses of the hosts that ran etcd or an API server as it began.
	Stopping []string `json:"stopping,omitempty"`
}

// Takeover is what remains of a cluster's time under RKE1.
type Takeover struct {
	// Converting holds until no node runs RKE1's kubelet.
	Converting bool `json:"converting,omitempty"`
	// Kept has, by add-on, the settings under which RKE1 installed it, as templates.Settings writes them.
	Kept map[string]string `json:"kept,omitempty"`
}

// Exists reports whether this is the record of a cluster, and not the lack of one.
func (r Record) Exists() bool { return r.Keys.ServiceAccount.Key != "" }

// ID is the cluster's identity. It outlasts CA rotations and restores.
func (r Record) ID() string {
	if !r.Exists() {
		return ""
	}
	return r.Keys.ID()
}

// Nodes are the hosts of the cluster.yml last acted on.
func (r Record) Nodes() []config.Node {
	if r.Config == nil {
		return nil
	}
	return r.Config.Nodes
}

// Known are all hosts that may hold something of this cluster.
func (r Record) Known() []config.Node { return slices.Concat(r.Nodes(), r.Departed) }
