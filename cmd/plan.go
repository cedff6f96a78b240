package cmd

import (
	"os"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/report"
)

func (a *app) planCommand() *cli.Command {
	return &cli.Command{
		Name:  "plan",
		Usage: "show what up would do, and why",
		Description: example("Lists in order what would start, restart, drain, be removed or be reissued. "+
			"It changes nothing.",
			"rke plan --detailed-exitcode --output json"),
		Flags:  upFlags(),
		Action: a.plan,
	}
}

func (a *app) plan(c *cli.Context) error {
	a.dataOutput()
	return a.withCluster(c, needs{onlyReads: true}, func(observed *cluster.Observed) error {
		o, err := upOptions(c, observed.Cluster)
		if err != nil {
			return err
		}
		o.Reviewed = a.reviewed
		return a.showPlan(c)(observed.Plan(c.Context, o))
	})
}

func dryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "show the steps as rke plan does, and change nothing"}
}

// isDryRun also moves the log out of the plan's way, so ask it before anything is logged.
func (a *app) isDryRun(c *cli.Context) bool {
	if c.Bool("dry-run") {
		a.dataOutput()
	}
	return c.Bool("dry-run")
}

// showPlan returns what prints a dry run's result, and ends the command by it.
func (a *app) showPlan(c *cli.Context) func(*report.Plan, error) error {
	return func(p *report.Plan, err error) error {
		if err != nil {
			return err
		}
		if a.endProgress(); wantsJSON(c) {
			err = printJSON(os.Stdout, p)
		} else {
			err = p.Print(os.Stdout, c.Bool("verbose"))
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
	}
}
