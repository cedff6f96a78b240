package cmd

import (
	"github.com/urfave/cli/v2"

	"rke/cluster"
)

func (a *app) utilCommand() *cli.Command {
	return &cli.Command{
		Name:  "util",
		Usage: "get back the local files",
		Subcommands: []*cli.Command{
			{
				Name:  "get-state-file",
				Usage: "rebuild the state file from the hosts",
				Description: example("Needs only cluster.yml and SSH, and works with the API down. "+
					"A file that it replaces is kept beside it.",
					"rke util get-state-file"),
				Flags: hostFlags(0),
				Action: func(c *cli.Context) error {
					file, o, err := a.prepare(c)
					if err != nil {
						return err
					}
					return cluster.GetStateFile(c.Context, file, o)
				},
			},
			{
				Name:        "get-kubeconfig",
				Usage:       "rebuild the kubeconfig and point it at a live server",
				Description: example("A file that it replaces is kept beside it.", "rke util get-kubeconfig"),
				Flags:       hostFlags(0),
				Action: func(c *cli.Context) error {
					n := needs{cluster: true, lenient: true, skipWorkers: true, onlyReads: true}
					return a.withCluster(c, n, (*cluster.Observed).GetKubeconfig)
				},
			},
		},
	}
}

func (a *app) unlockCommand() *cli.Command {
	return &cli.Command{
		Name:  "unlock",
		Usage: "remove another run's lock from the hosts",
		Description: example("A killed run's lock goes by itself within seconds. "+
			"A run that is still alive stops when it loses its lock.", "rke unlock"),
		Flags: hostFlags(0),
		Action: func(c *cli.Context) error {
			unlock := func(opened *cluster.Cluster) error { return opened.Unlock(c.Context) }
			return a.succeed(a.withFiles(c, needs{lenient: true}, unlock), "The cluster is not locked")
		},
	}
}
