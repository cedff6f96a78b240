package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// Next returns every step that can begin now.
func Next(w *World) Decision {
	p := w.plan(w.Request.Goal)
	if p.Refusal != nil {
		return Decision{Refusal: p.Refusal}
	}
	return p.Decision
}

// Refused gives the reason, if there is one, for which a run would now do nothing at all.
func (w *World) Refused() error { return w.plan(w.Request.Goal).Refusal }

func (w *World) plan(goal Goal) *planner {
	p := &planner{World: w, etcd: w.Etcd(), due: map[*Host]map[string]string{}, lanes: map[Lane]bool{}}
	p.apiHosts, p.lagging = w.APIHosts(), only(w.Hosts, w.apiServerLags)
	switch goal {
	case GoalUp:
		p.converge()
		p.checkSuccess()
	case GoalRemove:
		p.removeCluster()
	case GoalDefragment:
		p.defragment()
	case GoalRecover:
		p.copySurvivors()
	case GoalRestore:
		p.prepareRestore()
	}
	return p
}

// checkSuccess has the last word once the rules have nothing left to do.
func (p *planner) checkSuccess() {
	p.Verify = true
	if p.Refusal != nil || !p.idle() || len(p.Blocked) > 0 {
		return
	}
	if p.Blocked = p.Differences(); len(p.Blocked) == 0 && p.leftUndone {
		p.block("the cluster works, but what failed is still to be done: mend it and run the command again")
	}
}

// idle reports whether no step is under way or about to be.
func (p *planner) idle() bool { return len(p.Steps) == 0 && p.Run.Running() == 0 }

func (p *planner) converge() {
	if p.Refusal = p.refusal(); p.Refusal != nil {
		return
	}
	p.unreachableHosts()
	if p.cleanForeignHosts(); len(p.Steps) > 0 || p.cleaningForeignHost() {
		return
	}
	if p.recordIntent() {
		return
	}
	if p.liftFences() {
		return
	}
	defer p.writeDueFiles()
	if p.Record.Etcd.Stage == record.Formed && !p.Config.ExternalEtcd() && !p.etcd.Quorum() {
		p.regainQuorum()
		return
	}
	p.pullImages()
	p.spreadState()
	if p.Record.Etcd.Stage == record.Restoring {
		p.restore()
		return
	}
	if p.UpgradeAhead() {
		p.prepareUpgrade()
		return
	}
	if p.etcdPlane(); p.Record.Etcd.Stage == record.Restoring {
		return
	}
	p.controlPlane()
	p.apiProxies()
	p.nodes()
	p.addons()
	p.departures()
	p.tidyHosts()
	p.advanceStages()
}

type planner struct {
	*World
	Decision
	etcd Etcd
	// apiHosts have a ready API server, and lagging one of an older minor version.
	apiHosts, lagging []*Host
	// due has, by host, the components whose files must be written, each with the reason.
	due   map[*Host]map[string]string
	lanes map[Lane]bool

	// stateLags holds back what may depend on the record until every keeper has it.
	stateLags bool
	// pulling holds back restarts until every image is known to be at hand.
	pulling bool
	// etcdBusy holds back the control plane's roll.
	etcdBusy bool
	// leftUndone is set if a change that failed in this run is still needed.
	leftUndone bool
}

func (p *planner) add(phase Phase, a Action, reason string) {
	if p.sparesStranded(phase, a) {
		return
	}
	lane := a.Lane()
	p.leftUndone = p.leftUndone || p.Run.failed[a] && !a.Waits() && !a.Optional()
	if p.Run.isBusy(lane) || p.lanes[lane] || p.Run.failed[a] || a.needsAPI() && !p.apiStaysUp() {
		return
	}
	if p.stateLags && !a.Waits() && a.Kind != Pull && a.Kind != Prefetch && a.Kind != WriteFiles {
		return
	}
	p.lanes[lane] = true
	p.Steps = append(p.Steps, p.step(phase, a, reason))
}

func (p *planner) block(format string, args ...any) {
	p.Blocked = append(p.Blocked, fmt.Sprintf(format, args...))
}

func (p *planner) serial() string { return strconv.FormatUint(p.Record.Serial, 10) }

func (p *planner) cleaningForeignHost() bool {
	return slices.ContainsFunc(p.Wanted(AnyNode), func(h *Host) bool {
		return p.Run.isBusy(Action{Kind: Clean, Host: h.Node.Address}.Lane())
	})
}

func (p *planner) unreachableHosts() {
	var names []string
	for _, h := range p.Wanted(AnyNode) {
		if h.Want.Err != nil {
			p.block("host %s: %v", h.Label(), h.Want.Err)
		}
		if h.Unreachable != "" && !h.Frozen {
			names = append(names, h.Node.Address)
			p.block("host %s is down and was not evicted: %s. Bring it back and run `rke up` again, "+
				"or delete it from cluster.yml to remove it from the cluster", h.Label(), strings.TrimSuffix(h.Unreachable, "."))
		}
	}
	if len(names) > 0 {
		p.block("Provisioning incomplete, host(s) [%s] skipped because they could not be contacted", strings.Join(names, ","))
	}
}

// pullsAtOnce keeps a host's later images from slowing the ones that others wait for.
const pullsAtOnce = 2

func (p *planner) pullImages() {
	inOrderOfNeed := []string{
		machine.Etcd, machine.APIServer, machine.Containerd, machine.APIProxy, machine.ControllerManager,
		machine.Scheduler, machine.Kubelet, machine.KubeProxy, machine.Snapshots,
	}
	for _, h := range p.Wanted(AnyNode) {
		if !h.changeable() {
			continue
		}
		for _, name := range inOrderOfNeed {
			if h.Wants(name) && !p.ensureImage(h, name) {
				p.pulling = true
			}
		}
	}
}

// ensureImage reports whether the component's image is on the host, and fetches it if not.
func (p *planner) ensureImage(h *Host, name string) bool {
	image := h.Want.Components[name].Container.Image
	if h.HasImage(image) {
		return true
	}
	// A settled component needs no image, even if someone has removed its tag.
	if h.running(name) && h.outdated(name) == "" {
		return true
	}
	p.fetchImage(h, name)
	return false
}

func (p *planner) fetchImage(h *Host, name string) {
	image := h.Want.Components[name].Container.Image
	underWay := map[Lane]bool{}
	for _, c := range h.Want.Components {
		if lane := (Action{Kind: Pull, Host: h.Node.Address, Name: c.Container.Image}).Lane(); p.Run.isBusy(lane) || p.lanes[lane] {
			underWay[lane] = true
		}
	}
	if len(underWay) < pullsAtOnce {
		p.add(PhaseImages, Action{Kind: Pull, Host: h.Node.Address, Name: image}, name+" needs it")
	}
}

// spreadState puts the record on every keeper that can take it.
func (p *planner) spreadState() {
	for _, h := range p.Wanted(EtcdOrControlPlane) {
		if p.UpgradeAhead() && h.Blank() {
			continue // the record may not list it yet, and then nothing would ever clean it
		}
		if _, lags := h.Want.Marks[machine.StateCopyFile]; !lags || !h.Usable() {
			continue
		}
		if p.writeFailed(h) {
			p.leftUndone = true
			continue
		}
		p.stateLags = true
		p.needFiles(h, stateCopy, "its copy of the state is not the newest")
	}
}

func (p *planner) writeFailed(h *Host) bool {
	return slices.ContainsFunc(p.Run.failures, func(f Failure) bool { return f.Step.Kind == WriteFiles && f.Step.Host == h.Node.Address })
}

// Names in a WriteFiles step that are not components.
const (
	stateCopy     = "state"
	obsoleteFiles = "obsolete"
)

func (p *planner) needFiles(h *Host, name, reason string) {
	if p.due[h] == nil {
		p.due[h] = map[string]string{}
	}
	p.due[h][name] = reason
}

// writeDueFiles makes one step a host. A running component's files wait for its turn, since a
// bad file must not lie in wait on every host; those of one that does not exist come along.
func (p *planner) writeDueFiles() {
	for _, h := range p.Hosts {
		due := p.due[h]
		if len(due) == 0 {
			continue
		}
		if p.writeFailed(h) {
			p.leftUndone = true
			continue
		}
		reason := strings.Join(slices.Compact(slices.Sorted(maps.Values(due))), "; ")
		for name, c := range h.Want.Components {
			if h.Wants(name) && !h.Has(name) && len(c.Stale) > 0 && !h.Frozen && !h.RunsDockerPods() {
				due[name] = ""
			}
		}
		if h.Blank() {
			reason = "the host has none"
		}
		names := strings.Join(slices.Sorted(maps.Keys(due)), ",")
		p.add(PhaseFiles, Action{Kind: WriteFiles, Host: h.Node.Address, Name: names, Version: p.serial()}, reason)
	}
}

// ensureInstalled reports whether a component's image and files are on the host, and sees to them if not.
func (p *planner) ensureInstalled(h *Host, name string) bool {
	hasImage := p.ensureImage(h, name)
	_, unmarked := h.Want.Marks[machine.OwnerFile]
	if stale := h.Want.Components[name].Stale; len(stale) > 0 {
		p.needFiles(h, name, strings.Join(stale, "; "))
		return false
	} else if unmarked {
		p.needFiles(h, name, "the host is not marked as this cluster's")
		return false
	}
	return hasImage && !p.Run.isBusy(Action{Kind: WriteFiles, Host: h.Node.Address}.Lane())
}

// start replaces a component's container, once its image and files are in place.
func (p *planner) start(phase Phase, h *Host, name, form, reason string) {
	if !p.ensureInstalled(h, name) {
		return
	}
	if name == machine.Etcd && form == "" {
		form = services.FormSteady
	}
	a := Action{Kind: Start, Host: h.Node.Address, Name: name, Form: form, Version: h.Want.Components[name].Digest}
	if p.Run.done[a] > 0 && h.Has(name) && h.Instances[name].Labels[machine.SpecLabel] == a.Version && h.Instances[name].Labels[machine.FormLabel] == form {
		// Starting it again would not help. Waiting finds out why it does not stay up.
		p.await(phase, h, name)
		return
	}
	p.add(phase, a, reason)
}

func (p *planner) await(phase Phase, h *Host, name string) {
	p.add(phase, Action{Kind: AwaitComponent, Host: h.Node.Address, Name: name, Version: h.Instances[name].ID}, h.Problems[name])
}

func (p *planner) remove(phase Phase, h *Host, name, reason string) {
	if h.Has(name) {
		p.add(phase, Action{Kind: RemoveContainer, Host: h.Node.Address, Name: name}, reason)
	}
}

// bringUp does the next thing for a component and reports whether it is as wanted and healthy.
// A healthy but outdated one is replaced only on its host's turn.
func (p *planner) bringUp(phase Phase, h *Host, name string, turn bool) bool {
	if !h.Wants(name) {
		return true
	}
	if p.Run.isBusy(Lane{h.Node.Address, name}) {
		return false
	}
	reason := h.outdated(name)
	switch {
	case h.Has(name) && !h.running(name):
		p.start(phase, h, name, "", "it is not running")
	case reason != "" && (turn || !h.Healthy(name)):
		p.start(phase, h, name, "", reason)
	case !h.Healthy(name):
		p.await(phase, h, name)
	default:
		return reason == ""
	}
	return false
}

// serving reports whether the host's components are all healthy, with nothing being done to them.
func (p *planner) serving(h *Host, names ...string) bool {
	for _, name := range names {
		if h.Wants(name) && !h.Healthy(name) || p.Run.isBusy(Lane{h.Node.Address, name}) {
			return false
		}
	}
	return h.Usable()
}

// turns picks the hosts whose components may be replaced now: those that are out of service
// anyway, and as many more as the budget allows.
func (p *planner) turns(hosts []*Host, budget int, inService, outdated func(*Host) bool) map[*Host]bool {
	turns := map[*Host]bool{}
	for _, h := range hosts {
		if !inService(h) {
			budget--
			turns[h] = true
		}
	}
	if p.pulling || p.Run.Halted() {
		return turns
	}
	for _, h := range hosts {
		if budget > 0 && !turns[h] && h.changeable() && outdated(h) {
			budget--
			turns[h] = true
		}
	}
	return turns
}

func (p *planner) budgets() (workers, controlPlane int) {
	if p.Record.Takeover.Converting {
		return 1, 1
	}
	return p.Config.MaxUnavailable(len(p.Wanted(config.Node.IsWorker)), len(p.shared.apiServers))
}
