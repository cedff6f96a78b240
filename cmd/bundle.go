package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
)

func (a *app) supportBundleCommand() *cli.Command {
	return &cli.Command{
		Name:  "support-bundle",
		Usage: "collect logs and status, with secrets removed",
		Description: example("Writes a tar.gz and changes nothing. Look through it before you share it:\n"+
			"it names your hosts, and a program can log anything.",
			"rke support-bundle --file outage.tar.gz"),
		Flags: hostFlags(0,
			&cli.StringFlag{
				Name: "file", DefaultText: "rke-support-TIME.tar.gz", TakesFile: true, Usage: "the new `FILE` to write",
			},
			&cli.StringSliceFlag{Name: "node", Usage: "collect the logs of only these `HOSTS`"},
			&cli.BoolFlag{Name: "all-pods", Usage: "add logs and arguments of your own pods in kube-system"},
			hostTimeoutFlag(),
		),
		Action: func(c *cli.Context) error {
			path := cmp.Or(c.String("file"), "rke-support-"+time.Now().UTC().Format("20060102T150405Z")+".tar.gz")
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fmt.Errorf("%w; give another --file", err)
			}
			err = a.withCluster(c, needs{lenient: true, onlyReads: true}, func(observed *cluster.Observed) error {
				chosen, allPods := c.StringSlice("node"), c.Bool("all-pods")
				missing, err := observed.Reports.SupportBundle(c.Context, file, chosen, allPods)
				if len(missing) > 0 {
					a.log.Warnf("%d item(s) could not be collected; missing.txt in the bundle says why", len(missing))
				}
				return err
			})
			if err = errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			return a.succeed(nil, "Wrote the support bundle to [%s]", path)
		},
	}
}
