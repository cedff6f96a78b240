package plan

import (
	"fmt"
	"slices"

	"rke/internal/pure/machine"
)

// maxRepeats bounds how often one action may be done in a run.
const maxRepeats = 12

// Run is the memory of this run. Nothing in it is needed to resume after a crash.
type Run struct {
	busy     map[Lane]Step
	done     map[Action]int
	failed   map[Action]bool
	retried  map[Action]bool
	failures []Failure
	// cutOff has, by host, the failures that its connection caused.
	cutOff map[string][]Action
	// staleControllers are the hosts whose API server was restarted under a running controller manager.
	staleControllers map[string]bool
}

// Failure is a step that will not be tried again in this run.
type Failure struct {
	Step Step
	Err  error
}

// Begin notes that a step is under way.
func (w *World) Begin(s Step) error {
	r := &w.Run
	if r.busy == nil {
		r.busy, r.done, r.failed = map[Lane]Step{}, map[Action]int{}, map[Action]bool{}
		r.retried, r.staleControllers = map[Action]bool{}, map[string]bool{}
	}
	if r.done[s.Action] >= maxRepeats && s.Kind != AwaitAddon {
		return fmt.Errorf("no progress: %q was done %d times and is still needed (%s)",
			w.Describe(s), maxRepeats, s.Reason)
	}
	r.busy[s.Lane()] = s
	return nil
}

// End notes a step's outcome. What the step touched must have been observed again.
func (w *World) End(s Step, err error) {
	r := &w.Run
	delete(r.busy, s.Lane())
	if err != nil {
		r.failed[s.Action] = true
		r.failures = append(r.failures, Failure{s, err})
		return
	}
	if s.Kind == Start && s.Name == machine.APIServer && !r.Did(Start, s.Host, s.Name) {
		r.forgetWaitForOldServer(s.Host)
	}
	r.done[s.Action]++
	if s.Kind == Start && (s.Name == machine.APIServer || s.Name == machine.ControllerManager) {
		r.staleControllers[s.Host] = s.Name == machine.APIServer
	}
	if general := (Action{Kind: s.Kind, Host: s.Host, Name: s.Name}); general != s.Action {
		r.done[general]++
	}
	if unsettles := kinds[s.Kind].unsettlesAddons; unsettles != nil && unsettles(s.Action) {
		for name, addon := range w.API.Addons {
			if w.runsPods(name) {
				addon.NotReady = "pods may have been disturbed"
				w.API.Addons[name] = addon
			}
		}
	}
}

// forgetWaitForOldServer is for an API server that did not recover with etcd, and has been replaced.
// The new one is judged by a wait of its own.
func (r *Run) forgetWaitForOldServer(host string) {
	r.failures = slices.DeleteFunc(slices.Clone(r.failures), func(f Failure) bool {
		return f.Step.awaitsAPIServer() && f.Step.Host == host
	})
}

// Failures are this run's, oldest first.
func (r *Run) Failures() []Failure { return r.failures }

// Running is the number of steps under way.
func (r *Run) Running() int { return len(r.busy) }

// Did reports whether a step of this kind, host and name has succeeded in this run.
func (r *Run) Did(kind Kind, host, name string) bool {
	return r.done[Action{Kind: kind, Host: host, Name: name}] > 0
}

// didOn goes by the address alone, since the Node may have had another name.
func (r *Run) didOn(kind Kind, address string) bool {
	for a := range r.done {
		if a.Kind == kind && a.Host == address {
			return true
		}
	}
	return false
}

// Forget starts a new stretch of work, such as the next minor of an upgrade.
func (r *Run) Forget() { *r = Run{} }

func (r *Run) failedAt(kind Kind, host, name string) bool {
	return r.anyFailed(func(s Step) bool { return s.Kind == kind && s.Host == host && s.Name == name && !s.Optional() })
}

func (r *Run) anyFailed(test func(Step) bool) bool {
	return slices.ContainsFunc(r.failures, func(f Failure) bool { return test(f.Step) })
}

func (r *Run) startedAs(host, form string) bool {
	for a := range r.done {
		if a.Kind == Start && a.Host == host && a.Form == form {
			return true
		}
	}
	return false
}

func (r *Run) isBusy(lane Lane) bool {
	_, busy := r.busy[lane]
	return busy
}

func (r *Run) phaseBusy(phase Phase) bool {
	return r.anyBusy(func(s Step) bool { return s.Phase == phase })
}

func (r *Run) anyBusy(test func(Step) bool) bool {
	for _, s := range r.busy {
		if test(s) {
			return true
		}
	}
	return false
}

// Halted reports whether a failure stops rollouts and makes waiting for readiness pointless.
// A sick etcd member has rules of its own.
func (r *Run) Halted() bool {
	return r.anyFailed(func(s Step) bool { return s.Phase != PhaseEtcd && !s.Optional() })
}
