package plan

import (
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
)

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
	have := h.Instances[name].Labels
	if p.Run.done[a] > 0 && h.Has(name) && have[machine.SpecLabel] == a.Version && have[machine.FormLabel] == form {
		// Starting it again would not help. Waiting finds out why it does not stay up.
		p.await(phase, h, name)
		return
	}
	p.add(phase, a, reason)
}

func (p *planner) await(phase Phase, h *Host, name string) {
	wait := Action{Kind: AwaitComponent, Host: h.Node.Address, Name: name, Version: h.Instances[name].ID}
	p.add(phase, wait, h.Problems[name])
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

// pickTurns picks the hosts whose components may be replaced now: those that are out of service
// anyway, and as many more as the budget allows.
func (p *planner) pickTurns(hosts []*Host, budget int, inService, outdated func(*Host) bool) map[*Host]bool {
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
