package cmd

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/plan"
)

func (a *app) maintainCommand() *cli.Command {
	return &cli.Command{
		Name:  "maintain",
		Usage: "patch or reboot the hosts in turn",
		Description: example("Drains each host, runs the command, reboots it, and waits until it is well. "+
			"It stops at the first host that fails, and the same command goes on from there.",
			"rke maintain --run 'sudo apt-get -y upgrade'", "rke maintain --reboot --if-required"),
		Flags: changeFlags(
			&cli.StringFlag{Name: "run", Usage: "a `COMMAND` for the shell of each host's SSH login"},
			&cli.BoolFlag{Name: "reboot", Usage: "reboot each host, after the command if there is one"},
			&cli.BoolFlag{Name: "if-required", Usage: "skip the hosts that ask for no reboot"},
			&cli.StringSliceFlag{Name: "limit", Usage: "take only these `HOSTS`"},
			&cli.BoolFlag{Name: "restart", Usage: "forget the round that has not ended"},
			dryRunFlag(),
		),
		Action: a.maintain,
	}
}

func (a *app) maintain(c *cli.Context) error {
	task := plan.Task{
		Command: strings.TrimSpace(c.String("run")), Reboot: c.Bool("reboot"), IfRequired: c.Bool("if-required"),
		Restart: c.Bool("restart"),
	}
	switch {
	case c.IsSet("run") && task.Command == "":
		return errors.New("--run is empty, so nothing was done; is a variable empty?")
	case task.IfRequired && !task.Reboot:
		return errors.New("--if-required goes with --reboot")
	case task.Command == "" && !task.Reboot && !task.Restart:
		return errors.New("say what to do to each host: --run COMMAND, --reboot, or both")
	}
	dryRun := a.isDryRun(c)
	return a.withCluster(c, needs{cluster: true, lenient: true}, func(observed *cluster.Observed) error {
		if dryRun {
			return a.showPlan(c)(observed.PlanMaintenance(c.Context, task))
		}
		hosts, err := observed.Maintain(c.Context, task)
		return a.succeed(err, "Finished maintaining %d host(s)", hosts)
	})
}
