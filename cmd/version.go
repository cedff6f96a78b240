package cmd

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v2"

	"rke/internal/client/kube"
	"rke/internal/pure/config"
)

func (a *app) versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "print the Kubernetes version of the cluster",
		Description: example("Needs only the kubeconfig beside cluster.yml. "+
			"For the version of rke itself, use rke --version.",
			"rke version --config cluster.yml"),
		Flags: []cli.Flag{configFlag()},
		Action: func(c *cli.Context) error {
			out, path := a.dataOutput(), config.PathsFor(c.String("config")).Kubeconfig
			a.log.Infof("Running RKE version: %s", version)
			v, skipped, err := kube.ServerVersion(c.Context, path)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("there is no kubeconfig at %s; "+
					"`rke util get-kubeconfig` rebuilds it, and `rke --version` prints rke's own version", path)
			} else if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			if skipped != nil {
				a.log.Warnf("Asked another server, since the kubeconfig's own is down "+
					"(`rke util get-kubeconfig` picks a live one): %v", skipped)
			}
			_, err = fmt.Fprintf(out, "Server Version: version.Info{Major:%q, Minor:%q, GitVersion:%q, GitCommit:%q, "+
				"GitTreeState:%q, BuildDate:%q, GoVersion:%q, Compiler:%q, Platform:%q}\n",
				v.Major, v.Minor, v.GitVersion, v.GitCommit, v.GitTreeState, v.BuildDate, v.GoVersion, v.Compiler,
				v.Platform)
			return err
		},
	}
}
