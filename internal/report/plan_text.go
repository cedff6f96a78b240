package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/tools/ui"
)

const newRKEMark = "[new rke]"

// Print writes the plan for people. With verbose it has every step on a line of its own.
func (p *Plan) Print(out io.Writer, verbose bool) error {
	var text strings.Builder
	section := func(title string, lines []string) { text.WriteString(ui.List(out, title, lines)) }
	section("Taking over from RKE1: what changes for you", p.Takeover)
	if summary := plan.Outlook(p.Summary); len(p.Changes) > 0 {
		if len(p.Problems) > 0 {
			summary = append(summary, "Then "+p.Command+" would stop: see the problems below")
		}
		section("Summary", summary)
		section("Settings", p.settingLines(verbose))
	}
	steps, hidden := p.stepLines(verbose)
	section("Steps, in order", steps)
	section("Warnings", p.Warnings)
	section("Problems, at which "+p.Command+" would stop", p.Problems)
	switch {
	case hidden > 0:
		fmt.Fprintf(&text, "%d step(s). --verbose also shows the %d of housekeeping.\n", len(p.Changes), hidden)
	case len(p.Changes) > 0:
		fmt.Fprintf(&text, "%d step(s).\n", len(p.Changes))
	case len(p.Problems) == 0 && p.Command == "maintain":
		text.WriteString("No changes: no host is to be taken.\n")
	case len(p.Problems) == 0:
		text.WriteString("No changes: the cluster matches the file.\n")
	}
	if fromRKE := len(slices.DeleteFunc(slices.Clone(p.Changes),
		func(c Change) bool { return !c.FromRKE })); fromRKE > 0 {
		fmt.Fprintf(&text, "%d of them, marked %s, come from this version of rke and not from the file.\n",
			fromRKE, newRKEMark)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (p *Plan) settingLines(verbose bool) (lines []string) {
	const most, widest = 20, 80
	show := func(value string) string {
		if value = strings.Join(strings.Fields(value), " "); len(value) > widest && !verbose {
			return strings.ToValidUTF8(value[:widest], "") + "…"
		}
		return cmp.Or(value, "(none)")
	}
	for _, edit := range p.Settings {
		if len(lines) == most && !verbose {
			return append(lines, fmt.Sprintf("and %d more, which --verbose shows", len(p.Settings)-most))
		}
		lines = append(lines, edit.Key+": "+show(edit.Old)+" -> "+show(edit.New))
	}
	return lines
}

// stepLines shows housekeeping too if there is nothing else.
func (p *Plan) stepLines(verbose bool) (lines []string, hidden int) {
	onlyChores := !slices.ContainsFunc(p.Changes, func(c Change) bool { return !c.housekeeping })
	images := map[string]map[string]bool{}
	for _, c := range p.Changes {
		if c.Action == string(plan.Pull) {
			if images[c.Host] == nil {
				images[c.Host] = map[string]bool{}
			}
			images[c.Host][c.Target] = true
		}
	}
	var steps plan.Gathering
	for _, c := range p.Changes {
		reason := ": " + c.Reason
		if c.FromRKE {
			reason += " " + newRKEMark
		}
		switch count := len(images[c.Host]); {
		case verbose:
			lines = append(lines, c.Description+reason)
		case c.housekeeping && !onlyChores:
			hidden++
		case c.Action == string(plan.Pull) && count > 1:
			steps.Add(strings.Replace(c.Description, c.Target, fmt.Sprintf("%d images", count), 1), c.Host, "",
				plan.Plainly)
		default:
			steps.Add(c.Description, c.Host, reason, c.manner)
		}
	}
	return append(lines, steps.Lines()...), hidden
}
