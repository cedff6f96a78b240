package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/report"
	"rke/internal/tools/ui"
	"rke/pki"
)

func (a *app) certCommand() *cli.Command {
	return &cli.Command{
		Name:  "cert",
		Usage: "list, rotate and request certificates",
		Subcommands: []*cli.Command{
			{
				Name:  "list",
				Usage: "show when each certificate expires",
				Description: example("Lists the CAs and each host's certificates. "+
					"It changes nothing, and works with the API down and on a cluster that RKE1 runs.",
					"rke cert list --output json"),
				Flags:  hostFlags(0, outputFlag()),
				Action: a.listCertificates,
			},
			{
				Name:  "rotate",
				Usage: "replace certificates, a host at a time",
				Description: example("With --rotate-ca the API trusts the old CA until --finish, "+
					"so that pods can be restarted and kubeconfigs replaced. etcd stops trusting it at once.",
					"rke cert rotate --service kubelet", "rke cert rotate --rotate-ca", "rke cert rotate --finish"),
				Flags: changeFlags(
					&cli.StringSliceFlag{
						Name:  "service",
						Usage: "rotate only the certificates of `SERVICE`: " + strings.Join(pki.Services(), ", "),
					},
					&cli.BoolFlag{Name: "rotate-ca", Usage: "replace the CAs and every certificate"},
					&cli.BoolFlag{Name: "service-account-key", Usage: "replace the key that signs the pods' tokens"},
					&cli.BoolFlag{
						Name:  "finish",
						Usage: "stop trusting the old CA and the old key, once no pod that may need them is left",
					},
					dryRunFlag(),
					&cli.BoolFlag{Name: "force", Usage: "with --finish, cut off the pods that predate the rotation"},
				),
				Action: a.rotateCertificates,
			},
			{
				Name:  "generate-csr",
				Usage: "write keys and signing requests for your own CA",
				Description: example("Contacts no host. Keys that exist are kept, and so are requests that still fit.",
					"rke cert generate-csr --cert-dir certs"),
				Flags:  []cli.Flag{configFlag(), certDirFlag()},
				Action: a.generateRequests,
			},
		},
	}
}

func (a *app) listCertificates(c *cli.Context) error {
	out := a.dataOutput()
	n := needs{cluster: true, lenient: true, onlyReads: true}
	return a.withCluster(c, n, func(observed *cluster.Observed) (err error) {
		list := report.Certificates(observed.World())
		a.endProgress()
		if wantsJSON(c) {
			err = printJSON(out, list)
		} else {
			err = printCertificates(out, list, time.Now())
		}
		if err == nil && len(list.Problems) > 0 {
			return plan.Problems(list.Problems)
		}
		return err
	})
}

func printCertificates(out io.Writer, list report.CertificateList, now time.Time) error {
	var rows [][]string
	for _, c := range list.Certificates {
		left := fmt.Sprintf("%dd", c.NotAfter.Sub(now)/(24*time.Hour))
		if c.Expired {
			left = "EXPIRED"
		}
		expires := c.NotAfter.UTC().Format(time.DateOnly)
		rows = append(rows, []string{cmp.Or(c.Host, "(state)"), c.Name, expires, left, c.Issuer})
	}
	return ui.Table(out, []string{"HOST", "CERTIFICATE", "EXPIRES", "LEFT", "ISSUER"}, rows)
}

func (a *app) rotateCertificates(c *cli.Context) error {
	finish := c.Bool("finish")
	r := plan.Rotation{
		Services: c.StringSlice("service"), CA: c.Bool("rotate-ca") && !finish, Finish: finish, Force: c.Bool("force"),
		TokenKey: c.Bool("service-account-key") && !finish,
	}
	switch err := pki.CheckServices(r.Services); {
	case err != nil:
		return fmt.Errorf("--service: %w", err)
	case len(r.Services) > 0 && r.Finish:
		return errors.New("--finish applies to every service; leave out --service")
	case len(r.Services) > 0 && r.TokenKey && !r.CA:
		return errors.New("--service-account-key replaces no certificate; leave out --service")
	case r.Force && !r.Finish:
		return errors.New("--force goes with --finish")
	case len(r.Services) > 0 && r.CA:
		a.log.Warn("--service is ignored: a new CA replaces every certificate")
	}
	if a.isDryRun(c) {
		return a.rotate(c, plan.Request{Rotation: &r})
	}
	return a.succeed(a.rotate(c, plan.Request{Rotation: &r}), "[worker] Successfully restarted Worker Plane..")
}

func (a *app) rotate(c *cli.Context, request plan.Request) error {
	return a.withCluster(c, needs{cluster: true}, func(observed *cluster.Observed) error {
		o, err := upOptions(c, observed.Cluster)
		if err != nil {
			return err
		}
		if o.Request = request; c.Bool("dry-run") {
			return a.showPlan(c)(observed.PlanRotation(c.Context, o))
		}
		return observed.Rotate(c.Context, o)
	})
}

func (a *app) generateRequests(c *cli.Context) error {
	file, err := a.loadFile(c)
	if err != nil {
		return err
	}
	paths := config.PathsFor(c.String("config"))
	r, _, err := state.Load(paths.State)
	if err != nil {
		return err
	}
	resolved, err := file.Resolve(r.Pinned)
	if err != nil {
		return fmt.Errorf("%s: %w", paths.Config, err)
	}
	dir := cmp.Or(c.String("cert-dir"), paths.CertDir)
	written, err := cluster.WriteSigningRequests(resolved, r.Keys, dir)
	for _, name := range written {
		a.log.Infof("[certificates] Wrote %s", name)
	}
	return a.succeed(err, "Successfully Deployed certificates at [%s]", dir)
}
