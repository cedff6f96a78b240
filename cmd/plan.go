package cmd

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/tools/ui"
)

func (a *app) planCommand() *cli.Command {
	return &cli.Command{
		Name:  "plan",
		Usage: "show what up would do, and why",
		Description: example("Lists by host what would start, restart, drain, be removed or be reissued. It changes nothing.",
			"rke plan --detailed-exitcode --output json"),
		Flags:  upFlags(),
		Action: a.plan,
	}
}

func (a *app) plan(c *cli.Context) error {
	out := a.dataOutput()
	return a.withSession(c, needs{}, func(s *cluster.Session) error {
		o, err := upOptions(c, s)
		if err != nil {
			return err
		}
		p, err := s.DryRun(c.Context, o)
		if err != nil {
			return err
		}
		a.endProgress()
		if wantsJSON(c) {
			err = printJSON(out, p)
		} else {
			err = printPlan(out, p)
		}
		switch {
		case err != nil:
			return err
		case len(p.Problems) > 0:
			return exitCode(exitFailure)
		case len(p.Changes) > 0 && c.Bool("detailed-exitcode"):
			return exitCode(exitChanges)
		}
		return nil
	})
}

const newRKEMark = "[new rke]"

func printPlan(out io.Writer, p cluster.Plan) error {
	var text strings.Builder
	section := func(title string, lines []string) { text.WriteString(ui.List(out, title, lines)) }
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
	section("Taking over from RKE1", p.Takeover)
	section("Warnings", p.Warnings)
	section("Problems, at which up would stop", p.Problems)
	switch {
	case len(p.Changes) > 0:
		fmt.Fprintf(&text, "%d step(s).\n", len(p.Changes))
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
