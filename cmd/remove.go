package cmd

import (
	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/report"
)

const removeSuccess = "Cluster removed successfully"

func (a *app) removeCommand() *cli.Command {
	return &cli.Command{
		Name:  "remove",
		Usage: "take the cluster off its hosts",
		Description: example("Takes a last snapshot, deletes components, pods, keys and etcd's data, "+
			"and leaves the hosts fit for a new cluster. Snapshots stay.", "rke remove --force"),
		Flags: changeFlags(
			&cli.BoolFlag{Name: "force", Usage: "do not ask"},
			&cli.BoolFlag{Name: "skip-snapshot", Usage: "take no last snapshot"},
			dryRunFlag(),
			cleanHostFlag(),
			&cli.BoolFlag{Name: "local", Usage: "remove the cluster on this machine's Docker"},
			&cli.BoolFlag{Name: "dind", Usage: "remove the Docker-in-Docker containers that stand for the nodes"},
		),
		Action: a.remove,
	}
}

func (a *app) remove(c *cli.Context) error {
	dryRun := a.isDryRun(c)
	if c.Bool("dind") {
		return a.removeDind(c, dryRun)
	}
	removed := false
	err := a.withCluster(c, needs{lenient: true}, func(observed *cluster.Observed) (err error) {
		r := plan.Request{SkipSnapshot: c.Bool("skip-snapshot")}
		if r.CleanHosts, err = observed.KnownAddresses("--clean-host", c.StringSlice("clean-host")); err != nil {
			return err
		}
		if dryRun {
			return a.showPlan(c)(observed.PlanRemove(c.Context, r))
		}
		var ask cluster.Question
		// As under RKE1, --local does not ask in the directory that made the cluster.
		if madeHere := c.Bool("local") && observed.World().Record.Exists(); !c.Bool("force") && !madeHere {
			ask = a.ask
		}
		removed, err = observed.Remove(c.Context, r, ask)
		return err
	})
	if !removed {
		return err
	}
	return a.succeed(err, removeSuccess)
}

// removeDind reads no host: the containers take the whole cluster with them.
func (a *app) removeDind(c *cli.Context, dryRun bool) error {
	if !c.Bool("force") && !dryRun {
		question := "This deletes the containers that stand for the nodes of " + c.String("config") +
			", with their snapshots.\nAre you sure you want to remove Kubernetes cluster"
		if yes, err := confirm(c.Context, question); !yes {
			return err
		}
	}
	a.lenient = true
	file, o, err := a.readOptions(c)
	if err != nil {
		return err
	}
	dind, err := fleet.OpenDind(c.Context, file, o.Paths, o.Progress)
	if err != nil {
		return err
	}
	if !dryRun {
		return a.succeed(dind.Remove(c.Context), removeSuccess)
	}
	containers, err := dind.Containers()
	p := report.NewPlan("remove", plan.ClusterRef{})
	for _, container := range containers {
		p.Summary = append(p.Summary, plan.Effect{Kind: plan.Erases, Host: container.Node})
		p.Changes = append(p.Changes, report.Change{
			Host: container.Node, Description: "Erase container " + container.Name, Reason: "it stands for this node",
		})
	}
	return a.showPlan(c)(p, err)
}
