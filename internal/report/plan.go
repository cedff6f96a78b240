package report

import (
	"errors"
	"fmt"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
)

// Plan is what a command would do.
type Plan struct {
	Command string          `json:"command"`
	Cluster plan.ClusterRef `json:"cluster"`
	// Summary is what the changes cost.
	Summary []plan.Effect `json:"summary"`
	// Settings are the edits of cluster.yml since the last run, without secrets.
	Settings []config.Edit `json:"settings"`
	Changes  []Change      `json:"changes"`
	// Problems would make it exit non-zero.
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

	housekeeping bool
	manner       plan.Manner
}

// AddLocal lists a local file that is written when the run ends.
func (p *Plan) AddLocal(path, reason string) {
	p.Changes = append(p.Changes, Change{
		Phase: string(plan.PhaseState), Action: string(plan.WriteLocal), Target: path,
		Description: "Write " + path, Reason: reason,
	})
}

func lowerFirst(text string) string { return strings.ToLower(text[:1]) + text[1:] }

// NewPlan begins the plan of a command, such as "up".
func NewPlan(command string, cluster plan.ClusterRef) *Plan {
	return &Plan{
		Command: command, Cluster: cluster,
		Summary: []plan.Effect{}, Settings: []config.Edit{},
		Changes: []Change{}, Problems: []string{}, Warnings: []string{},
	}
}

// Add lists a step, given the world before it.
func (p *Plan) Add(w *plan.World, step plan.Step) {
	p.Warnings = append(p.Warnings, step.Warnings...)
	sentence := w.Describe(step)
	warn := func(when, otherwise string) {
		p.Warnings = append(p.Warnings, fmt.Sprintf("`%s` %s %s, and %s if this lasts: %s",
			p.Command, when, lowerFirst(sentence), otherwise, step.Reason))
	}
	switch {
	case !step.Waits():
		change := Change{
			Phase: string(step.Phase), Action: string(step.Kind), Target: step.Name,
			Description: sentence, Reason: step.Reason, FromRKE: p.newRKE.Causes(w, step),
			housekeeping: step.Housekeeping(), manner: plan.MannerOf(w.Effects(step.Action)),
		}
		if h := w.Host(step.Host); h != nil {
			change.Host = h.Name()
		}
		p.Changes = append(p.Changes, change)
	case step.Optional():
		warn("would", "replace it out of turn")
	case len(p.Changes) == 0 && step.Reason != "":
		warn("would first", "fail")
	}
}

// EndWith lists the problems that a dry run ended with, and returns any other error.
func (p *Plan) EndWith(err error) error {
	if problems, ok := errors.AsType[plan.Problems](err); ok {
		p.Problems, err = problems, nil
	}
	return err
}

// AddSettings lists the edits. redact takes out what a secret has in common with a value that is not one.
func (p *Plan) AddSettings(w *plan.World, redact func(string) string) {
	if w.Record.Config == nil || w.Record.FromRKE1 {
		return
	}
	for _, edit := range w.Config.EditsSince(w.Record.Config) {
		// With its key, since that is what shows a value to be a secret.
		show := func(value string) string {
			shown, intact := strings.CutPrefix(redact(edit.Key+"="+value), edit.Key+"=")
			if !intact {
				return redact(value)
			}
			return shown
		}
		p.Settings = append(p.Settings, config.Edit{Key: edit.Key, Old: show(edit.Old), New: show(edit.New)})
	}
}
