package plan

import (
	"strings"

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

func startOf(h *Host, name string) Action {
	return Action{Kind: Start, Host: h.Node.Address, Name: name, Version: h.Want.Components[name].Digest}
}

// start replaces a component's container, once its image and files are in place. The files wait for its turn too.
func (p *planner) start(phase Phase, h *Host, name, form, reason string) {
	a := startOf(h, name)
	if a.Form = form; name == machine.Etcd && form == "" {
		a.Form = services.FormSteady
	}
	have := h.Instances[name].Labels
	isCurrent := h.Has(name) && have[machine.SpecLabel] == a.Version && have[machine.FormLabel] == a.Form
	switch {
	case p.Run.done[a] > 0 && isCurrent && len(h.Want.Components[name].Stale) == 0:
		// Starting it again would not help. Waiting finds out why it does not stay up.
		p.await(phase, h, name)
	case p.affords(a) && p.ensureInstalled(h, name):
		p.add(phase, a, reason)
	}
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
// An outdated one is replaced when the order of the rollout has made it due, or at once if it is known to be down.
func (p *planner) bringUp(phase Phase, h *Host, name string, due bool) bool {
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
	case reason != "" && h.Has(name) && p.awaitRecovery(phase, h, name):
	case reason != "" && (due || !h.Healthy(name)):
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
