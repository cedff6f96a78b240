package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/tools/ui"
)

// Plan is what a command would do.
type Plan struct {
	Command string          `json:"command"`
	Cluster plan.ClusterRef `json:"cluster"`
	// Summary is what the changes cost.
	Summary []plan.Effect `json:"summary"`
	Changes []Change      `json:"changes"`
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
		Summary: []plan.Effect{}, Changes: []Change{}, Problems: []string{}, Warnings: []string{},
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

const newRKEMark = "[new rke]"

// Print writes the plan for people.
func (p *Plan) Print(out io.Writer) error {
	var text strings.Builder
	section := func(title string, lines []string) { text.WriteString(ui.List(out, title, lines)) }
	section("Taking over from RKE1: what changes for you", p.Takeover)
	if summary := plan.Outlook(p.Summary); len(p.Changes) > 0 {
		if len(p.Problems) > 0 {
			summary = append(summary, "Then "+p.Command+" would stop: see the problems below")
		}
		section("Summary", summary)
	}
	byHost := map[string][]string{}
	fromRKE := 0
	for _, change := range p.Changes {
		line := change.Description + ": " + change.Reason
		if change.FromRKE {
			line += " " + newRKEMark
			fromRKE++
		}
		if !slices.Contains(byHost[change.Host], line) {
			byHost[change.Host] = append(byHost[change.Host], line)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		section(cmp.Or(host, "Cluster"), byHost[host])
	}
	section("Warnings", p.Warnings)
	section("Problems, at which "+p.Command+" would stop", p.Problems)
	switch {
	case len(p.Changes) > 0:
		fmt.Fprintf(&text, "%d step(s).\n", len(p.Changes))
	case len(p.Problems) == 0 && p.Command == "maintain":
		text.WriteString("No changes: no host is to be taken.\n")
	case len(p.Problems) == 0:
		text.WriteString("No changes: the cluster matches the file.\n")
	}
	if fromRKE > 0 {
		fmt.Fprintf(&text, "%d of them, marked %s, come from this version of rke and not from the file.\n",
			fromRKE, newRKEMark)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
