package plan

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/pki"
)

// Goal is what a run is for.
type Goal int

// The goals. A recovery goes on as a restore, and a restore as GoalUp.
const (
	GoalUp Goal = iota // the cluster matches cluster.yml
	GoalRemove
	GoalDefragment
	GoalRecover  // the survivors' newest data is kept as a snapshot
	GoalRestore  // the state file commits the cluster to the restore of BeginRestore
	GoalMaintain // each host has had the Task done to it, and is back in service
	GoalDeleteSnapshot
)

// Request is what the operator asked for besides cluster.yml. Hosts are named by address.
type Request struct {
	Goal        Goal
	Adopt       bool
	Prune       bool
	Overwrite   bool            // hand edits to add-ons
	CleanHosts  map[string]bool // may be erased, whoever's they are
	TakeHosts   map[string]bool // a restore may take them from another lineage
	Gone        []config.Node   // will stay off, so that a restore need not stop them
	RebuildEtcd map[string]bool
	// MoveKubeletData lets volume data be moved out of these hosts' kubelet containers.
	MoveKubeletData map[string]bool
	CustomKeys      *pki.Bundle
	Rotation        *Rotation
	RotateKey       bool
	// OnlyRotates is set by the commands that begin no change but their own.
	OnlyRotates bool
	// IgnoreHelm lets an upgrade go past a chart's kubeVersion.
	IgnoreHelm bool
	// SwitchIngress lets Traefik take over, although it will not do all that ingress-nginx does.
	SwitchIngress bool
	// ReplaceReleases may lose their values, go back a version or become another chart. They are by name or ID.
	ReplaceReleases []string
	// Reviewed, if set, is all that may be erased, drained or decrypted.
	Reviewed *Reviewed
	// RecoverFrom, if it has any, are the only survivors to consider.
	RecoverFrom  map[string]bool
	SkipSnapshot bool // before a removal
	Task         Task
	Deletion     Deletion
	// AgentVersions has the version of the rke executable at hand for each CPU architecture.
	AgentVersions map[string]string
}

// Rotation is a request to reissue certificates.
type Rotation struct {
	Services []string
	CA       bool
	TokenKey bool // the service-account key, and no certificate unless CA is set too
	Finish   bool
	Force    bool // although pods remain that know only the old CA, or have tokens of the old key
}

// SetRequest returns what the operator should hear of it. A rotation that is under way is resumed, not begun anew.
func (w *World) SetRequest(r Request) (notes []string, err error) {
	r.AgentVersions = w.Request.AgentVersions
	if r.Reviewed, err = w.consent(r.Reviewed); err != nil {
		return nil, err
	}
	r.SwitchIngress = r.SwitchIngress || r.Reviewed != nil // which then has to name each loss
	if w.Scope.widened && Live(w.Record) && w.lostCoreHosts() == nil {
		notes = append(notes, "[reconcile] Going on without --update-only, since an etcd or control plane host is new")
	}
	if r.Rotation != nil && r.Rotation.CA && w.Record.Keys.Stage() != pki.Stable {
		notes = append(notes, "[certificates] Resuming the CA rotation that is under way")
	}
	if r.Rotation != nil && r.Rotation.TokenKey && w.Record.Keys.Tokens.Stage() != pki.Stable {
		notes = append(notes, "[certificates] Resuming the rotation of the service-account key that is under way")
	}
	if r.RotateKey && w.Record.Encryption.Changing() {
		notes = append(notes, "[controlplane] Resuming the change of secrets encryption that is under way")
		r.RotateKey = false
	}
	if err := w.CanRotateKey(); r.RotateKey && err != nil {
		return notes, err
	}
	w.Request = r
	return notes, nil
}

// Addresses turns the names and addresses that the operator gave to a flag into addresses.
func (w *World) Addresses(flag string, names []string) (map[string]bool, error) {
	return w.addressesAmong(w.Wanted(AnyNode), flag, names)
}

// KnownAddresses is Addresses for a flag that may also name hosts that only the state file lists.
func (w *World) KnownAddresses(flag string, names []string) (map[string]bool, error) {
	return w.addressesAmong(slices.Concat(w.Wanted(AnyNode), w.Hosts), flag, names)
}

func (w *World) addressesAmong(hosts []*Host, flag string, names []string) (map[string]bool, error) {
	addresses := map[string]bool{}
	for _, name := range names {
		i := slices.IndexFunc(hosts, func(h *Host) bool { return IsCalled(h.Node, name) })
		if i < 0 {
			return nil, fmt.Errorf("%s: %s has no node with the name or address %q", flag, w.Paths.Config, name)
		}
		addresses[hosts[i].Node.Address] = true
	}
	return addresses, nil
}

// IsCalled reports whether a flag's value names the node.
func IsCalled(n config.Node, name string) bool {
	return n.Address == name || n.Name() == strings.ToLower(name)
}
