package cmd

import (
	"github.com/urfave/cli/v2"

	"rke/internal/snapshot"
)

func (a *app) etcdCommand() *cli.Command {
	return &cli.Command{
		Name:        "etcd",
		Usage:       "save and restore snapshots, and look after etcd",
		Subcommands: []*cli.Command{a.agentCommand()},
	}
}

// agentCommand is what the etcd-rolling-snapshots container runs.
func (a *app) agentCommand() *cli.Command {
	return &cli.Command{
		Name:   "snapshot-agent",
		Hidden: true,
		Flags:  []cli.Flag{&cli.StringFlag{Name: "settings", Required: true}},
		Action: func(c *cli.Context) error { return snapshot.RunAgent(c.Context, c.String("settings"), a.log.Infof) },
	}
}
