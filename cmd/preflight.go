package cmd

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/pure/preflight"
)

func (a *app) preflightCommand() *cli.Command {
	return &cli.Command{
		Name:  "preflight",
		Usage: "check that the hosts can run what cluster.yml asks for",
		Description: example("Makes the checks that up makes before its first change: SSH, Docker, the kernel, "+
			"addresses, ports and images.\n"+
			"It lists every problem with its remedy, and exits 1 if there is any.", "rke preflight --output json"),
		Flags: hostFlags(30*time.Second,
			&cli.StringSliceFlag{Name: "limit", Usage: "check only these `HOSTS`"},
			&cli.BoolFlag{Name: "disable-port-check", Usage: "do not check ports"},
			outputFlag(),
		),
		Action: a.preflight,
	}
}

func (a *app) preflight(c *cli.Context) error {
	out := a.dataOutput()
	return a.withCluster(c, needs{onlyReads: true}, func(observed *cluster.Observed) error {
		o, err := upOptions(c, observed.Cluster)
		if err != nil {
			return err
		}
		report, err := observed.Reports.PreflightReport(c.Context, o.Preflight)
		if err != nil {
			return err
		}
		a.endProgress()
		if wantsJSON(c) {
			err = printJSON(out, report)
		} else {
			err = printPreflight(out, report, observed.World().MergeAlike)
		}
		if err == nil && len(report.Problems) > 0 {
			return exitCode(exitFailure)
		}
		return err
	})
}

func printPreflight(out io.Writer, report preflight.Report, merge func([]string) []string) error {
	var text strings.Builder
	section := func(kind string, findings []preflight.Finding) {
		var lines []string // one for each, since all of it must be alike
		for _, f := range findings {
			lines = append(lines, fmt.Sprintf("%s on %s: %s\v%s\vRemedy: %s", kind, f.Label(), f.Cause, f.Detail,
				f.Remedy))
		}
		for _, line := range merge(lines) {
			text.WriteString(strings.ReplaceAll(line, "\v", "\n  ") + "\n\n")
		}
	}
	section("Warning", report.Warnings)
	section("Problem", report.Problems)
	fmt.Fprintf(&text, "%d problem(s), %d warning(s).\n", len(report.Problems), len(report.Warnings))
	_, err := io.WriteString(out, text.String())
	return err
}
