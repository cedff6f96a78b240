package plan

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

const (
	// A kubelet's first eviction check may lack its figures. The next comes 10 s later, and is reported within 10 s.
	evictionSeconds = 25
	// admissionSeconds lets a kubelet judge the pods that it finds.
	admissionSeconds = 3
)

// retunes reports whether a container is outdated by more than its certificates and logins.
func (h *Host) retunes(name string) bool {
	have, want := h.Instances[name], h.Want.Components[name].Container
	lacks := func(entry string) bool { return !slices.Contains(have.Env, entry) }
	return have.Image != want.Image || !slices.Equal(have.Binds, want.Binds) || slices.ContainsFunc(want.Env, lacks) ||
		have.Labels[machine.ConfigLabel] != want.Labels[machine.ConfigLabel] || h.userFileChanges(name) ||
		!slices.Equal(slices.Concat(have.Entrypoint, have.Args), slices.Concat(want.Entrypoint, want.Args))
}

// ensureOnTrial notes on a working Node what it has to show after the change. New certificates alone need no trial.
func (p *planner) ensureOnTrial(h *Host) bool {
	strategy, n := p.Config.UpgradeStrategy, p.nodeOf(h)
	changes := h.retunes(machine.Kubelet) || h.outdated(machine.Containerd) != ""
	if n.Trial != nil || !n.Ready || !changes && !strategy.Drain && strategy.Soak() == 0 {
		return true
	}
	p.add(PhaseWorker, Action{Kind: BeginTrial, Host: h.Node.Address, Name: n.Name}, "they have to come back")
	return false
}

func beginTrialDetails(w *World, s *Step, h *Host) {
	n := w.nodeOf(h)
	s.Trial = machine.Trial{Seconds: admissionSeconds, NewPods: h.RunsDockerPods() || h.replacesPods() != ""}
	if h.retunes(machine.Kubelet) && !w.triedElsewhere(h) {
		s.Trial.Seconds = evictionSeconds
	}
	if w.Request.Goal == GoalMaintain {
		s.Trial, s.KeepsWorkloads = machine.Trial{Seconds: admissionSeconds}, true
		return
	}
	// New labels and taints may be meant to send pods away. In a takeover they are more likely drift.
	next := n.With(h.Want.Meta)
	if _, has := n.Labels[machine.ControlPlaneLabel]; !has { // no edit brings this one
		delete(next.Labels, machine.ControlPlaneLabel)
	}
	s.KeepsWorkloads = h.RunsDockerPods() && !w.retires(h) ||
		maps.Equal(n.Labels, next.Labels) && slices.Equal(n.Taints, next.Taints)
}

// triedElsewhere reports whether the wanted kubelet has proved itself on a host that runs pods if this one does.
func (w *World) triedElsewhere(h *Host) bool {
	alike := func(n config.Node) bool {
		return (n.IsWorker() || !h.Node.IsWorker()) && reflect.DeepEqual(n.Kubelet, h.Node.Kubelet)
	}
	return slices.ContainsFunc(w.Wanted(alike), func(other *Host) bool {
		address, n := other.Node.Address, w.nodeOf(other)
		untried := w.Run.Did(Start, address, machine.Kubelet) && !w.Run.Did(EndTrial, address, n.Name)
		return other.Usable() && other.settled(machine.Kubelet) && n.Ready && n.Trial == nil && !untried
	})
}

func endTrialDetails(w *World, s *Step, h *Host) {
	if trial := w.nodeOf(h).Trial; trial != nil {
		s.Trial = *trial
	}
	s.Trial.Retried = w.Run.Did(Start, s.Host, machine.Kubelet) && !w.Run.didOn(BeginTrial, s.Host)
	window := max(time.Duration(s.Trial.Seconds)*time.Second, w.Config.UpgradeStrategy.Soak())
	age := min(w.ageOf(h, machine.Kubelet), w.ageOf(h, machine.Containerd))
	s.Hold = window - max(age, 0)
}

// ageOf is how long a component has run, by its host's clock.
func (w *World) ageOf(h *Host, name string) time.Duration {
	return w.Now.Sub(h.Instances[name].StartedAt) + h.Engine.ClockOffset
}
