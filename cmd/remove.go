package cmd

import (
	"github.com/urfave/cli/v2"

	"rke/cluster"
)

func (a *app) removeCommand() *cli.Command {
	return &cli.Command{
		Name:  "remove",
		Usage: "take the cluster off its hosts",
		Description: example("Deletes components, pods, keys and etcd's data, and leaves the hosts fit for a new cluster. Snapshots stay.",
			"rke remove --force"),
		Flags: changeFlags(
			&cli.BoolFlag{Name: "force", Usage: "do not ask"},
			&cli.BoolFlag{Name: "local", Usage: "remove the cluster on this machine's Docker"},
			&cli.BoolFlag{Name: "dind", Usage: "remove the Docker-in-Docker containers that stand for the nodes"},
		),
		Action: func(c *cli.Context) error {
			if !c.Bool("force") && !c.Bool("local") {
				if yes, err := confirm(c.Context, "Are you sure you want to remove Kubernetes cluster"); !yes {
					return err
				}
			}
			if c.Bool("dind") {
				return a.succeed(a.removeDind(c), "Cluster removed successfully")
			}
			err := a.withSession(c, needs{lenient: true}, func(s *cluster.Session) error { return s.Remove(c.Context) })
			return a.succeed(err, "Cluster removed successfully")
		},
	}
}
