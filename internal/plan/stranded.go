package plan

import (
	"fmt"
	"strings"

	"rke/internal/pure/machine"
)

// hasStrandedData reports whether the host's kubelet holds volume data in its container's own layer, as
// those of RKE1 and of format 1 can.
func (h *Host) hasStrandedData() bool {
	return h.Usable() && len(h.Stranded.Dirs) > 0 && h.Instances[machine.Kubelet].ID == h.Stranded.Container
}

// deletesKubelet reports whether the step ends with the kubelet's present container gone.
func (a Action) deletesKubelet() bool {
	return a.Kind == Clean || (a.Kind == Start || a.Kind == RemoveContainer) && a.Name == machine.Kubelet
}

// interceptForStrandedData stands between every rule and such a container. It reports whether the step has to
// give way: to the move, if the operator has asked for that, and else to the operator.
func (p *planner) interceptForStrandedData(phase Phase, a Action) bool {
	h := p.Host(a.Host)
	if h == nil || !h.hasStrandedData() || a.Erases() {
		return false
	}
	if p.Request.MoveKubeletData[a.Host] {
		if a.deletesKubelet() {
			move := Action{Kind: MoveKubeletData, Host: a.Host, Name: machine.Kubelet}
			p.add(phase, move, "--move-kubelet-data names it")
		}
		return a.deletesKubelet()
	}
	if !a.deletesKubelet() && a.Kind != Drain && a.Kind != BeginTrial && a.Kind != StopPods {
		return false
	}
	p.blockOnce(h.strandedMessage())
	return true
}

func (h *Host) strandedMessage() string {
	pods := "No pod on the host uses it now"
	if len(h.Stranded.Pods) > 0 {
		pods = "Stop the pods that use it (" + strings.Join(h.Stranded.Pods, ", ") + ")"
	}
	return fmt.Sprintf("the kubelet on %s was left alone, "+
		"because its container holds volume data that would be deleted with it: %s. "+
		"%s. Then move it to the same place on the host with `rke up --move-kubelet-data %s`",
		h.Label(), strings.Join(h.Stranded.Dirs, ", "), pods, flagValue([]*Host{h}))
}

// StrandedWarnings name such data before a change runs into it.
func (w *World) StrandedWarnings() (warnings []string) {
	for _, h := range only(w.Hosts, (*Host).hasStrandedData) {
		warnings = append(warnings, fmt.Sprintf("Volume data on %s lies inside the kubelet's container, "+
			"and not on the host: %s",
			h.Label(), strings.Join(h.Stranded.Dirs, ", ")))
	}
	return warnings
}
