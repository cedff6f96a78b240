package plan

import (
	"cmp"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
	"rke/templates"
)

// UserAddon names the objects of `addons` and `addons_include`.
const UserAddon = templates.User

// runsPods reports whether an add-on has anything to wait for.
func (w *World) runsPods(name string) bool {
	c := *w.Config
	// ResolveAsRunning leaves these unset if cluster.yml does, and then nothing is known of the add-on.
	for _, provider := range []*string{&c.Network.Plugin, &c.Monitoring.Provider, &c.Ingress.Provider} {
		*provider = cmp.Or(*provider, config.ProviderNone)
	}
	return templates.RunsPods(&c, name)
}

// addonDifference says why an add-on must be applied, or returns "".
func (w *World) addonDifference(name string) string {
	a := w.API.Addons[name]
	var reasons []string
	note := func(what string, objects []string) {
		const shown = 4
		if len(objects) > shown {
			objects = append(slices.Clone(objects[:shown]), "…")
		}
		if len(objects) > 0 {
			reasons = append(reasons, what+": "+strings.Join(objects, ", "))
		}
	}
	note("missing", a.Missing)
	note("changed", a.Changed)
	if name != UserAddon {
		note("no longer wanted", a.Dropped)
	}
	if w.Request.Overwrite {
		note("edited by hand", a.Edited)
	}
	return strings.Join(reasons, "; ")
}

func (p *planner) reconcileAddons() {
	if !p.API.Known || len(p.APIHosts()) == 0 {
		return
	}
	// Add-ons follow an upgrade or a takeover. One that is missing may be what nodes are waiting for.
	rolling, limited := p.rolling(), p.limited()
	// The user's objects may take the names of those that a system add-on is deleting.
	applied, deleting := true, false
	for _, name := range templates.Names() {
		a, reason := p.API.Addons[name], p.addonDifference(name)
		p.blockConflicts(a)
		if err := a.Open.Err(); err != nil {
			p.block("%v", err)
		}
		switch {
		case isWithheld(a):
		case reason == "":
			if name == UserAddon && p.Request.Prune && len(a.Dropped) > 0 {
				reason = "no longer in cluster.yml: " + strings.Join(a.Dropped, ", ")
				p.add(PhaseAddons, Action{Kind: PruneAddon, Name: name}, reason)
			}
		// No node waits for the ingress, and an older API server may not know the kind of its admission policy.
		case rolling && (len(a.Missing) == 0 || name == templates.Ingress ||
			p.Record.Takeover.Converting && name != templates.RBAC):
			applied = applied && limited
		case name == UserAddon && deleting:
		case len(a.Missing) == 0 && p.awaitsImages():
			applied = false
		case p.switchAwaitsOtherHosts(name):
		case len(a.Missing)+len(a.Changed) == 0 && len(p.hostsToSwitch(name)) > 0:
			p.switchIngress()
			applied, deleting = false, true
		case name == UserAddon && p.chartsAreDue():
			// They may need each other: a chart needs a Secret, and a ClusterIssuer its chart.
			if early := (Action{Kind: ApplyAddon, Name: name, Form: beforeCharts}); p.Run.done[early] == 0 {
				p.add(PhaseAddons, early, reason)
				applied = false
			}
		default:
			apply := Action{Kind: ApplyAddon, Name: name}
			p.add(PhaseAddons, apply, reason)
			applied, deleting = false, deleting || len(a.Dropped) > 0 && p.laneTaken(apply.Lane())
		}
	}
	if len(p.API.Leftovers) > 0 && !p.Record.Takeover.Converting {
		p.add(PhaseAddons, Action{Kind: RemoveLeftovers}, "RKE1 left "+strings.Join(p.API.Leftovers, ", "))
	}
	if p.addonsApplied = applied; applied && p.ExpectsReady() && !p.Run.Halted() {
		p.awaitAddons()
	}
}

func (p *planner) rolling() bool {
	return p.changesVersion(machine.APIServer, machine.Kubelet) || p.Record.Takeover.Converting
}

// isWithheld is true of a Traefik that must not start, since it would drop the access rules of some Ingress.
func isWithheld(a machine.Addon) bool { return len(a.Open.Names) > 0 && !a.Open.Served }

// switchOpensIngresses refuses such a switch before it is recorded, which would end the keeping of RKE1's controller.
func (w *World) switchOpensIngresses() error {
	a := w.API.Addons[templates.Ingress]
	if w.Request.Goal != GoalUp || w.Record.Pinned.IngressProvider == config.IngressTraefik || !isWithheld(a) {
		return nil
	}
	return a.Open.Err()
}

// blockConflicts keeps a run from succeeding while a hand edit holds back a setting.
func (p *planner) blockConflicts(a machine.Addon) {
	if len(a.Conflicts) > 0 && !p.Request.Overwrite {
		p.block("a change to cluster.yml has not reached %s, where that field was edited by hand. "+
			"To keep the edit, list the object in `addons` with the value that you want, or undo the change. "+
			"To discard all hand edits, run `rke up --overwrite-addons`", strings.Join(a.Conflicts, ", "))
	}
}

// nodesJoined reports whether every node has registered, and whether all are up as well.
func (p *planner) nodesJoined() (registered, ready bool) {
	registered = !slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		n := p.API.Nodes[h.Name()]
		joined := h.settled(nodeComponents()...) && h.Registered(n, p.Now) && n.Matches(h.Want.Meta)
		return h.changeable() && (!joined || n.CordonedByUs && n.Ready)
	})
	exceptNone := func(*Host) bool { return false }
	return registered, registered && p.nodesSettled(exceptNone) && !slices.ContainsFunc(p.Hosts, p.isLeaving)
}

func (p *planner) awaitAddons() {
	// The network is awaited before nodes are Ready, since it is the usual reason that they are not.
	registered, ready := p.nodesJoined()
	for _, name := range templates.Names() {
		a := p.API.Addons[name]
		if a.NotReady != "" && !isWithheld(a) && (ready || registered && name == templates.Network) {
			p.add(PhaseAddons, Action{Kind: AwaitAddon, Name: name}, a.NotReady)
		}
	}
}

// AddonFacts are what the add-ons depend on besides cluster.yml.
func (w *World) AddonFacts() templates.Facts {
	r, in := w.Record, w.Input(&Host{})
	in.Keys = w.keysToRun()
	facts := templates.Facts{
		SharedNodeIdentity:  r.Takeover.Converting || in.Keys.SharesLogin(),
		KubeletServingCerts: !r.Exists() && !in.Keys.Custom() || services.KubeletServingCerts(in),
		WorkerCores:         WorkerCores(w.Config, w.API.Nodes),
		Keep:                map[string]bool{},
	}
	for name := range r.Takeover.Kept {
		facts.Keep[name] = w.KeepsAddon(name)
	}
	return facts
}

// KeepsAddon reports whether an add-on goes on running as RKE1 installed it.
func (w *World) KeepsAddon(name string) bool {
	settings, kept := w.Record.Takeover.Kept[name]
	return kept && templates.HasSettings(w.Config, name, settings)
}

// WorkerCores counts by the Nodes, which outlast a host that is down.
func WorkerCores(c *config.Cluster, nodes map[string]machine.Node) (cores int) {
	for _, n := range c.Nodes {
		if n.IsWorker() {
			cores += nodes[n.Name()].Cores
		}
	}
	return cores
}
