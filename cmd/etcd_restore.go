package cmd

import (
	"context"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
)

func rescueFlags(more ...cli.Flag) []cli.Flag {
	return append(more,
		&cli.StringSliceFlag{
			Name: "gone", Usage: "go on without `HOSTS` that cannot be reached, and that you will keep switched off",
		},
		&cli.BoolFlag{Name: "force", Usage: "do not ask"},
		dryRunFlag(),
		&cli.StringSliceFlag{
			Name: "clean-host", Usage: "stop and clean `HOSTS` of this cluster that cluster.yml leaves out",
		},
		&cli.BoolFlag{Name: "adopt", Usage: "also take over hosts that RKE1 runs"},
		&cli.BoolFlag{Name: "disable-port-check", Usage: "do not test the ports between hosts"},
	)
}

func (a *app) snapshotRestoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "snapshot-restore",
		Usage: "bring the cluster back to a snapshot",
		Description: example("Verifies the snapshot first, and sets the old data aside. "+
			"The hosts may be new, and the state file lost.",
			"rke etcd snapshot-restore --name before-upgrade",
			"rke etcd snapshot-restore --name ./backups/nightly.zip"),
		Flags: changeFlags(sourceFlags(rescueFlags(
			&cli.StringSliceFlag{
				Name: "take-host", Usage: "restore over `HOSTS` of a cluster whose state file is not at hand",
			},
			&cli.BoolFlag{Name: "from-other-cluster", Usage: "restore the snapshot even if it is another cluster's"},
		)...)...),
		Action: func(c *cli.Context) error {
			dryRun := a.isDryRun(c)
			return a.withRescue(c, false, func(observed *cluster.Observed) error {
				o, err := upOptions(c, observed.Cluster)
				if err != nil {
					return err
				}
				if interactive() && !c.Bool("force") {
					o.Ask = a.ask
				}
				source, err := a.snapshotSource(c, observed, o)
				if err != nil {
					return err
				}
				if dryRun {
					return a.showPlan(c)(observed.PlanRestore(c.Context, source, o))
				}
				err = observed.Restore(c.Context, source, o)
				return a.rescued(observed, err, "Finished restoring snapshot ["+source.Name+"] on all etcd hosts")
			})
		},
	}
}

// rescued says that the data is back even if the run fails for a host that is down, as RKE1 did.
func (a *app) rescued(observed *cluster.Observed, err error, success string) error {
	if !observed.World().Restored() {
		return err
	}
	err = a.succeed(err, upSuccess)
	a.log.Info(success)
	return err
}

func (a *app) recoverCommand() *cli.Command {
	return &cli.Command{
		Name:  "recover",
		Usage: "rebuild etcd from a survivor, when it has lost its quorum for good",
		Description: example("Copies the newest data that any survivor holds, and founds a new etcd cluster from it. "+
			"It asks first.",
			"rke etcd recover --gone node2,node3"),
		Flags: changeFlags(rescueFlags(
			&cli.StringSliceFlag{Name: "from", Usage: "consider only the data of `HOST`"},
			&cli.BoolFlag{Name: "accept-lost-writes", Usage: "go on if a running survivor's log cannot be replayed"},
		)...),
		Action: func(c *cli.Context) error {
			dryRun := a.isDryRun(c)
			return a.withRescue(c, false, func(observed *cluster.Observed) error {
				up, err := upOptions(c, observed.Cluster)
				if err != nil {
					return err
				}
				if dryRun {
					return a.showPlan(c)(observed.PlanRecover(c.Context, up))
				}
				o := cluster.RecoverOptions{UpOptions: up, AcceptLostWrites: c.Bool("accept-lost-writes")}
				o.Ask = func(_ context.Context, intent string) (bool, error) { return a.confirmRecovery(c, intent) }
				return a.rescued(observed, observed.Recover(c.Context, o), "Finished recovering etcd")
			})
		},
	}
}

func (a *app) confirmRecovery(c *cli.Context, intent string) (bool, error) {
	if c.Bool("force") {
		for line := range strings.SplitSeq(intent, "\n") {
			a.log.Info(line)
		}
		return true, nil
	}
	return a.ask(c.Context, intent+"\nRecover etcd")
}
