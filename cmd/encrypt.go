package cmd

import (
	"github.com/urfave/cli/v2"

	"rke/internal/plan"
)

func (a *app) encryptCommand() *cli.Command {
	return &cli.Command{
		Name:  "encrypt",
		Usage: "look after the encryption of Secrets",
		Subcommands: []*cli.Command{{
			Name:  "rotate-key",
			Usage: "encrypt every Secret with a new key",
			Description: example("Every API server can read the new key before any writes with it. "+
				"If it is interrupted, run it again.",
				"rke encrypt rotate-key"),
			Flags: changeFlags(),
			Action: func(c *cli.Context) error {
				err := a.rotate(c, plan.Request{RotateKey: true})
				return a.succeed(err, "Cluster secrets encryption key rotated successfully")
			},
		}},
	}
}
