package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// Plan is what `up` would do.
type Plan struct {
	Changes []Change `json:"changes"`
	// Problems would make `up` exit non-zero.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
	// Takeover has the consequences of taking over from RKE1.
	Takeover []string `json:"takeover,omitempty"`

	newRKE plan.NewRKE
}

// Change is one step of a plan.
type Change struct {
	Host        string `json:"host"` // a node name; empty for the cluster as a whole
	Phase       string `json:"phase"`
	Action      string `json:"action"`
	Target      string `json:"target,omitempty"`
	Description string `json:"description"`
	Reason      string `json:"reason"`
	// FromRKE marks what a new rke would do even if cluster.yml had not been edited.
	FromRKE bool `json:"fromRke"`
}

// DryRun runs the loop of Up with each step's predicted effect. It changes nothing outside the
// session, which is of no use afterwards. Observe comes first.
func (s *Session) DryRun(ctx context.Context, o UpOptions) (Plan, error) {
	w := s.world
	result := Plan{Changes: []Change{}, Problems: []string{}, Warnings: []string{}}
	o.Adopt = true
	if err := s.request(o.Request); err != nil {
		return result, err
	}
	var err error
	if result.newRKE, err = s.newRKE(ctx); err != nil {
		result.Warnings = append(result.Warnings, "A new rke's changes to add-ons are not marked: "+err.Error())
	}
	if err := w.Ownership(); err != nil {
		result.Problems = append(result.Problems, err.Error())
		return result, nil
	}
	apiIsReal := w.API.Known
	err = s.eachVersion(ctx, o.StepThrough, func() error {
		if err := s.loadAddons(ctx); err != nil {
			return err
		}
		var faults Problems
		if len(result.Changes) == 0 {
			if faults = problemsOf(s.checkSeen(o.Preflight)); s.missesNewHost() {
				return faults
			}
		}
		if err := s.lookAhead(ctx, &result); err != nil {
			return err
		}
		return s.predictRun(ctx, &result, apiIsReal, faults)
	})
	var problems Problems
	if errors.As(err, &problems) {
		result.Problems, err = problems, nil
	}
	if s.refreshed {
		result.addLocal(s.Paths.State, "a host has a newer state")
	}
	if _, changed := s.kubeconfig(); changed && w.Record.Exists() && len(w.APIHosts()) > 0 {
		result.addLocal(s.Paths.Kubeconfig, "it is missing or out of date")
	}
	result.Warnings = append(result.Warnings, s.Notices()...)
	return result, err
}

func (p *Plan) addLocal(path, reason string) {
	p.Changes = append(p.Changes, Change{Phase: string(plan.PhaseState), Action: "write-local", Target: path, Description: "Write " + path, Reason: reason})
}

// predictRun stops at preflight's faults only where Up does: before the first change.
func (s *Session) predictRun(ctx context.Context, result *Plan, apiIsReal bool, faults Problems) error {
	w := s.world
	w.Run.Forget()
	isNew := w.Record.Etcd.Stage != record.Formed && w.Record.Etcd.Restore == nil
	for ctx.Err() == nil {
		decision := plan.Next(w)
		switch {
		case decision.Refusal != nil:
			return Problems{decision.Refusal.Error()}
		case len(decision.Steps) == 0 && len(decision.Blocked) > 0:
			return Problems(decision.Blocked)
		case len(decision.Steps) == 0:
			return nil
		case len(faults) > 0 && slices.ContainsFunc(decision.Steps, func(s plan.Step) bool { return !s.Waits() }):
			return faults
		}
		if i := slices.IndexFunc(decision.Steps, func(s plan.Step) bool { return s.Kind == plan.Save }); i >= 0 {
			decision.Steps = decision.Steps[i : i+1]
		}
		for _, step := range decision.Steps {
			if err := w.Begin(step); err != nil {
				return err
			}
			s.note(result, step)
			err := w.Predict(step)
			if step.Kind == plan.ReadAPI {
				err = s.predictAddons(ctx, isNew, apiIsReal)
			}
			if err != nil && !step.Waits() {
				return err
			}
			w.End(step, err)
		}
	}
	return context.Cause(ctx)
}

func (s *Session) note(result *Plan, step plan.Step) {
	w := s.world
	h := w.Host(step.Host)
	switch {
	case !step.Waits():
		change := Change{Phase: string(step.Phase), Action: string(step.Kind), Target: step.Name, Description: w.Describe(step), Reason: step.Reason}
		change.FromRKE = result.newRKE.Causes(w, step)
		if h != nil {
			change.Host = h.Name()
		}
		result.Changes = append(result.Changes, change)
	case step.Optional():
		result.Warnings = append(result.Warnings, "`up` would "+lowerFirst(w.Describe(step))+", and replace it out of turn if this lasts: "+step.Reason)
	case len(result.Changes) == 0 && step.Reason != "":
		result.Warnings = append(result.Warnings, "`up` would first "+lowerFirst(w.Describe(step))+", and fail if this lasts: "+step.Reason)
	}
}

func lowerFirst(text string) string { return strings.ToLower(text[:1]) + text[1:] }

// predictAddons compares the add-ons as they will be wanted with the real cluster, if there is one.
func (s *Session) predictAddons(ctx context.Context, isNew, apiIsReal bool) (err error) {
	w := s.world
	s.addons = nil
	if err := s.loadAddons(ctx); err != nil {
		return err
	}
	if apiIsReal {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		w.API.Addons, err = s.access.addons.Observe(ctx, s.addons)
		return err
	}
	w.API.Addons = map[string]machine.Addon{}
	for _, addon := range s.addons {
		var state machine.Addon
		for _, object := range addon.Objects {
			if isNew {
				state.Missing = append(state.Missing, object.GetKind()+" "+object.GetName())
			}
		}
		w.API.Addons[addon.Name] = state
	}
	return nil
}
