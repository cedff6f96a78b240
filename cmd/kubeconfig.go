package cmd

import (
	"errors"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/pki"
)

func (a *app) kubeconfigCommand() *cli.Command {
	return &cli.Command{
		Name:  "kubeconfig",
		Usage: "print a kubeconfig for a person, or the admin's",
		Description: example("A user has only the rights that RBAC gives the name and the groups. It changes nothing.",
			"rke kubeconfig --user alice --group dev --ttl 8h >alice.yml"),
		Flags: hostFlags(0,
			&cli.StringFlag{Name: "user", DefaultText: "the admin", Usage: "the user's `NAME`"},
			&cli.StringSliceFlag{Name: "group", Usage: "a `GROUP` that the user is in"},
			&cli.DurationFlag{Name: "ttl", Value: 8 * time.Hour, Usage: "how long the user's login lasts"},
		),
		Action: a.kubeconfig,
	}
}

func (a *app) kubeconfig(c *cli.Context) error {
	out := a.dataOutput()
	var user *pki.User
	switch {
	case c.IsSet("user"):
		user = &pki.User{Name: c.String("user"), Groups: c.StringSlice("group"), TTL: c.Duration("ttl")}
		if err := user.Check(); err != nil {
			return err
		}
	case c.IsSet("group") || c.IsSet("ttl"):
		return errors.New("--group and --ttl need --user; without it, this prints the admin's own kubeconfig")
	}
	n := needs{cluster: true, lenient: true, skipWorkers: true, onlyReads: true}
	return a.withCluster(c, n, func(observed *cluster.Observed) error {
		content, err := observed.Kubeconfig(user)
		if a.endProgress(); err == nil {
			_, err = out.Write(content)
		}
		return err
	})
}
