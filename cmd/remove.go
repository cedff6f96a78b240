package cmd

import (
	"context"

	"github.com/urfave/cli/v2"

	"rke/cluster"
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
			cleanHostFlag(),
			&cli.BoolFlag{Name: "local", Usage: "remove the cluster on this machine's Docker"},
			&cli.BoolFlag{Name: "dind", Usage: "remove the Docker-in-Docker containers that stand for the nodes"},
		),
		Action: func(c *cli.Context) error {
			if c.Bool("dind") {
				return a.askAndRemoveDind(c)
			}
			removed := false
			err := a.withSession(c, needs{lenient: true}, func(s *cluster.Session) (err error) {
				removed, err = a.remove(c, s)
				return err
			})
			if !removed {
				return err
			}
			return a.succeed(err, removeSuccess)
		},
	}
}

func (a *app) remove(c *cli.Context, s *cluster.Session) (removed bool, err error) {
	o := cluster.RemoveOptions{SkipSnapshot: c.Bool("skip-snapshot")}
	if o.CleanHosts, err = s.KnownAddresses("--clean-host", c.StringSlice("clean-host")); err != nil {
		return false, err
	}
	// As under RKE1, --local does not ask in the directory that made the cluster.
	madeHere := c.Bool("local") && s.World().Record.Exists()
	if !c.Bool("force") && !madeHere {
		o.Ask = a.ask
	}
	return s.Remove(c.Context, o)
}

// ask is confirm while progress may be on the screen.
func (a *app) ask(ctx context.Context, question string) (yes bool, err error) {
	a.progress.Pause(func() { yes, err = confirm(ctx, question) })
	return yes, err
}

func (a *app) askAndRemoveDind(c *cli.Context) error {
	if !c.Bool("force") {
		question := "This deletes the containers that stand for the nodes of " + c.String("config") + ", with their snapshots.\n"
		if yes, err := confirm(c.Context, question+"Are you sure you want to remove Kubernetes cluster"); !yes {
			return err
		}
	}
	return a.succeed(a.removeDind(c), removeSuccess)
}
