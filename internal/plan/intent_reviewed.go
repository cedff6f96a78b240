package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"rke/internal/pure/config"
)

// Reviewed is a plan that someone has approved.
type Reviewed struct {
	File    string
	Cluster ClusterRef
	named   map[Effect]bool
}

// ClusterRef says which cluster a plan is for.
type ClusterRef struct {
	Name string `json:"name"`
	// ID is the lineage. Before there is one, it stands for the hosts.
	ID string `json:"id"`
}

// NewReviewed consents to these effects.
func NewReviewed(file string, cluster ClusterRef, effects []Effect) *Reviewed {
	r := &Reviewed{File: file, Cluster: cluster, named: map[Effect]bool{}}
	for _, e := range effects {
		r.named[e.identity()] = true
		if e.Kind == RenamesNode { // one that was cut short may leave the old Node behind
			r.named[Effect{Kind: DeletesNode, Target: e.Target}] = true
		}
	}
	return r
}

// identity leaves out what can change on the way: a host's name, and a Node's host.
func (e Effect) identity() Effect {
	if e.Host = ""; e.Kind == DeletesNode {
		e.Address = ""
	}
	return e
}

// Check refuses the effects that need consent and that the plan does not name.
func (r *Reviewed) Check(effects []Effect) error {
	unnamed := slices.DeleteFunc(slices.Clone(effects), r.allows)
	if len(unnamed) == 0 {
		return nil
	}
	return Conclude("the run would do what "+r.File+" does not name", Summary(unnamed),
		"cluster.yml or the cluster has changed since that plan. "+
			"Make a new one with `rke plan --output json`, and have it reviewed")
}

// allows lets the greater loss stand for the lesser, since a host that was down for the plan may be up for the run.
func (r *Reviewed) allows(e Effect) bool {
	onHost := func(kind EffectKind) bool { return e.Address != "" && r.named[Effect{Kind: kind, Address: e.Address}] }
	return !e.Kind.row().needsConsent || r.named[e.identity()] ||
		onHost(Erases) || e.Kind == StopsPods && onHost(Drains)
}

// ClusterRef names the cluster in a plan.
func (w *World) ClusterRef() ClusterRef {
	if !w.Record.Exists() {
		return ClusterRef{w.Config.ClusterName, hostsID(w.Config.Nodes)}
	}
	return ClusterRef{w.Config.ClusterName, w.Record.LineageToSave()}
}

func hostsID(nodes []config.Node) string {
	addresses := make([]string, len(nodes))
	for i, n := range nodes {
		addresses[i] = n.Address
	}
	slices.Sort(addresses)
	return fmt.Sprintf("new-%.8x", sha256.Sum256(fmt.Append(nil, addresses)))
}

// consent gives what a reviewed plan allows in this cluster, and refuses another cluster's.
func (w *World) consent(r *Reviewed) (*Reviewed, error) {
	switch ours := w.ClusterRef(); {
	case r == nil || r.Cluster.ID == ours.ID:
		return r, nil
	case w.Record.Exists() && r.Cluster.ID == hostsID(w.Record.Nodes()):
		// An earlier run of this plan began the cluster. What it was to erase was another cluster's, and is gone.
		rest := *r
		rest.named = maps.Clone(r.named)
		maps.DeleteFunc(rest.named, func(e Effect, _ bool) bool { return e.Kind == Erases })
		return &rest, nil
	default:
		return nil, fmt.Errorf("%s is a plan for another cluster: %q (%.40s), not %q (%s). "+
			"Make one for this cluster with `rke plan --output json`",
			r.File, r.Cluster.Name, r.Cluster.ID, ours.Name, ours.ID)
	}
}
