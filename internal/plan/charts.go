package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"rke/internal/pure/machine"
	"rke/templates"
)

// beforeCharts is the form of an ApplyAddon that passes over what the API refuses.
const beforeCharts = "before-charts"

// BeforeCharts reports whether the step has that form.
func (a Action) BeforeCharts() bool { return a.Form == beforeCharts }

const replaceReleaseFlag = "--replace-release"

func (w *World) release(id string) machine.Release {
	for _, r := range w.API.Releases {
		if r.ID == id {
			return r
		}
	}
	return machine.Release{}
}

// SetRelease records a fresh observation of a release that is known.
func (a *API) SetRelease(r machine.Release) {
	if i := slices.IndexFunc(a.Releases, func(known machine.Release) bool { return known.ID == r.ID }); i >= 0 {
		a.Releases[i] = r
	}
}

// ForgetRelease records that it is gone.
func (a *API) ForgetRelease(id string) {
	a.Releases = slices.DeleteFunc(a.Releases, func(r machine.Release) bool { return r.ID == id })
}

// releaseLosses refuses a change of a release for which an old checkout or a slip is the likely cause.
func (w *World) releaseLosses() error {
	var lines Problems
	for _, r := range w.API.Releases {
		consented := func(name string) bool { return name == r.ID || name == path.Base(r.ID) }
		if r.Loss != "" && w.Request.Goal == GoalUp && !slices.ContainsFunc(w.Request.ReplaceReleases, consented) {
			lines = append(lines, fmt.Sprintf("Helm release %s has what cluster.yml would undo (%s). "+
				"Compare with `helm get values` and `helm list`; if the file is right, add %s %s",
				r.ID, r.Loss, replaceReleaseFlag, r.ID))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return lines
}

// chartsAreDue stays true of a chart that failed: the objects that need it would be tried for minutes, in vain.
func (w *World) chartsAreDue() bool {
	return slices.ContainsFunc(w.API.Releases, func(r machine.Release) bool { return r.Change != "" })
}

// reconcileCharts takes the charts in order, each once those before it work.
func (p *planner) reconcileCharts() {
	for _, r := range p.API.Releases {
		if r.Stuck != "" {
			p.block("chart %s: %s", r.ID, r.Stuck)
		}
	}
	if len(p.API.Releases) == 0 || !p.chartsMayGo() {
		return
	}
	var unready []machine.Release
	for i, r := range p.API.Releases {
		switch {
		case r.Stuck != "":
			return
		case r.Change != "":
			p.installChart(r, unready)
			return
		case r.NotReady != "" && !p.Config.Charts[i].Bootstrap:
			unready = append(unready, r)
		}
	}
	allReady := true
	for _, r := range p.API.Releases {
		if r.NotReady != "" {
			allReady = false
			p.add(PhaseCharts, Action{Kind: AwaitChart, Name: r.ID}, r.NotReady)
		}
	}
	if allReady {
		p.pruneCharts()
	}
}

// chartsMayGo holds them until the cluster is as ready as it can be without them.
func (p *planner) chartsMayGo() bool {
	if !p.addonsApplied || p.Run.Halted() || p.awaitsImages() || p.laneTaken(addonLane(Action{Name: UserAddon})) {
		return false
	}
	registered, ready := p.nodesJoined()
	if p.addonsMakeNodesReady() {
		unready := func(name string) bool { return p.API.Addons[name].NotReady != "" && p.ExpectsReady() }
		return ready && !p.rolling() && !unready(templates.Network) && !unready(templates.DNS)
	}
	// With no node Ready, an upgrade cannot go on before the chart that they need is mended.
	anyReady := slices.ContainsFunc(p.Hosts, func(h *Host) bool { return p.nodeOf(h).Ready })
	return registered && !p.rolling() || p.rolling() && !anyReady
}

func (p *planner) installChart(r machine.Release, earlier []machine.Release) {
	switch {
	case len(earlier) > 0:
		p.add(PhaseCharts, Action{Kind: AwaitChart, Name: earlier[0].ID}, earlier[0].NotReady)
	case p.Run.Did(InstallChart, "", r.ID):
		p.block("chart %s differs again after Helm has installed it (%s): something else changes it", r.ID, r.Change)
	default:
		p.add(PhaseCharts, Action{Kind: InstallChart, Name: r.ID}, r.Change)
	}
}

// pruneCharts goes last: a chart's controller has to see its objects deleted, and its successor has to work.
func (p *planner) pruneCharts() {
	for _, r := range p.API.Releases {
		if r.Dropped && p.Request.Prune && !p.Run.phaseBusy(PhaseCharts) {
			p.add(PhaseCharts, Action{Kind: UninstallChart, Name: r.ID}, "it is no longer in cluster.yml")
		}
	}
}

func (w *World) chartDifferences() (list []string) {
	if w.Request.Prune && w.API.DroppedUnknown != "" {
		list = append(list, w.API.DroppedUnknown)
	}
	for _, r := range w.API.Releases {
		switch {
		case r.Dropped && w.Request.Prune:
			list = append(list, "chart "+r.ID+" has not been uninstalled")
		case r.Change != "":
			list = append(list, "chart "+r.ID+" is not as wanted ("+r.Change+")")
		case r.Stuck+r.NotReady != "":
			list = append(list, "chart "+r.ID+" is not ready: "+cmp.Or(r.Stuck, r.NotReady))
		}
	}
	return list
}

// removeKubeProxies waits for what takes kube-proxy's place, which the file installs as a chart or an add-on.
func (p *planner) removeKubeProxies() {
	if p.Config.Services.KubeProxy.Runs() || !p.addonsApplied || p.Run.Halted() || len(p.chartDifferences()) > 0 {
		return
	}
	for _, h := range p.Wanted(AnyNode) {
		switch {
		case !h.changeable() || h.RunsDockerPods() || !h.Has(machine.KubeProxy):
		case len(p.Config.Charts) == 0 && p.Run.Did(ApplyAddon, "", UserAddon):
			p.blockOnce("kube-proxy was left running, since rke does not wait for the pods of your add-ons. " +
				"Once its replacement works, run `rke up` again")
		default:
			p.remove(PhaseWorker, h, machine.KubeProxy, "services.kubeproxy.enabled is false")
		}
	}
}

func removalDetails(_ *World, s *Step, h *Host) {
	s.ClearRules = s.Name == machine.KubeProxy && !h.Wants(s.Name) && !h.FromRKE1(s.Name)
}

func chartDetails(w *World, s *Step, _ *Host) { s.Upgrades = w.release(s.Name).Installed }

func chartSentence(s Step, _ *Host) string {
	if s.Upgrades {
		return "Upgrade chart {name}"
	}
	return ""
}

func applySentence(s Step, _ *Host) string {
	if s.Form == beforeCharts {
		return "Apply what needs no chart of add-on {name}"
	}
	return ""
}

func predictChart(w *World, s Step, _ *Host) error {
	if s.Kind == UninstallChart {
		w.API.ForgetRelease(s.Name)
	} else {
		w.API.SetRelease(machine.Release{ID: s.Name, Installed: true})
	}
	return nil
}
