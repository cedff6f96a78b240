package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/plan"
	"rke/internal/pure/preflight"
	"rke/internal/report"
	"rke/pki"
)

const upSuccess = "Finished building Kubernetes cluster successfully"

func customCertFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "custom-certs", Usage: "use the certificates in the certificate directory and issue none"},
		certDirFlag(),
	}
}

func certDirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "cert-dir", DefaultText: "cluster_certs beside the file", Usage: "the certificate `DIRECTORY`",
	}
}

func cleanHostFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "clean-host", Usage: "erase `HOST`, though it may be another cluster's"}
}

// upFlags are shared by up and plan, so that a plan can show any run.
func upFlags(more ...cli.Flag) []cli.Flag {
	return append(append(changeFlags(
		&cli.StringSliceFlag{Name: "limit", Usage: "change only these `HOSTS`"},
		&cli.BoolFlag{Name: "update-only", Usage: "only add, repair and remove workers"},
		&cli.BoolFlag{Name: "disable-port-check", Usage: "do not test the ports between hosts"},
		&cli.BoolFlag{Name: "step-through", Usage: "upgrade across several minor versions, one after another"},
		&cli.BoolFlag{Name: "adopt", Usage: "take over a cluster that RKE1 made"},
		&cli.BoolFlag{Name: "prune", Usage: "delete what was dropped from addons, addons_include and charts"},
		&cli.BoolFlag{Name: "switch-ingress", Usage: "switch to Traefik, though it will not honour every setting"},
		&cli.StringSliceFlag{
			Name: "replace-release", Usage: "let Helm release `NAME` lose values or go to an older or other chart",
		},
		&cli.BoolFlag{Name: "overwrite-addons", Usage: "discard hand edits to the built-in add-ons"},
		&cli.BoolFlag{Name: "strict", Usage: "fail if cluster.yml draws a warning"},
		&cli.BoolFlag{
			Name: "ignore-helm-kube-version", Usage: "upgrade past the kubeVersion of a Helm release's chart",
		},
		cleanHostFlag(),
		&cli.StringSliceFlag{Name: "rebuild-etcd", Usage: "set aside the etcd data of `HOST` and join it afresh"},
		&cli.StringSliceFlag{
			Name: "move-kubelet-data", Usage: "move volume data out of the old kubelet's container on `HOST`",
		},
		&cli.BoolFlag{Name: "local", Usage: "make a one-node cluster on this machine's Docker"},
		&cli.BoolFlag{Name: "detailed-exitcode", Usage: "for a plan: exit 2 if there are changes"},
		outputFlag(),
	), append(customCertFlags(), dindFlags()...)...), more...)
}

func (a *app) upCommand() *cli.Command {
	return &cli.Command{
		Name:  "up",
		Usage: "make the cluster match cluster.yml",
		Description: example("Creates, changes, repairs or upgrades the cluster. "+
			"It is safe to run, and to kill, at any moment.",
			"rke up --config cluster.yml"),
		Flags: upFlags(
			&cli.BoolFlag{Name: "dry-run", Usage: "the same as rke plan"},
			&cli.BoolFlag{Name: "init", Usage: "only make the keys and the state file"},
			&cli.StringFlag{
				Name: "plan", TakesFile: true,
				Usage: "erase, drain and decrypt only what this `FILE` from rke plan --output json names",
			},
		),
		Action: func(c *cli.Context) error {
			switch {
			case c.Bool("dry-run"):
				return a.plan(c)
			case c.Bool("init"):
				return a.withResult(c, func(opened *cluster.Cluster) error {
					o, err := upOptions(c, opened)
					if err != nil {
						return err
					}
					return opened.Init(o.Request)
				})
			}
			up := onceObserved(c, func(observed *cluster.Observed) error { return a.up(c, observed) })
			return a.succeed(a.withResult(c, up), upSuccess)
		},
	}
}

// readReviewedPlan reads the file of --plan, if that flag is given.
func (a *app) readReviewedPlan(c *cli.Context) (err error) {
	switch {
	case !c.IsSet("plan"):
	case c.String("plan") == "":
		err = errors.New("--plan is empty; it takes the file that `rke plan --output json` printed")
	case c.Bool("init"):
		err = errors.New("--init takes no step of a plan; leave out --plan")
	default:
		a.reviewed, err = report.ReadPlan(c.String("plan"))
	}
	return err
}

func (a *app) up(c *cli.Context, observed *cluster.Observed) error {
	o, err := upOptions(c, observed.Cluster)
	if err != nil {
		return err
	}
	if o.Reviewed = a.reviewed; interactive() && !wantsJSON(c) {
		o.Ask = a.ask
	}
	return observed.Up(c.Context, o)
}

// upOptions reads whichever of up's flags the command has.
func upOptions(c *cli.Context, opened *cluster.Cluster) (o cluster.UpOptions, err error) {
	file := opened.World().Config
	o.StepThrough = c.Bool("step-through")
	o.Preflight = preflight.Options{
		SkipPorts:         c.Bool("disable-port-check"),
		SkipDockerVersion: c.Bool("ignore-docker-version") || file.IgnoreDockerVersion,
	}
	o.Request = plan.Request{
		Adopt: c.Bool("adopt"), Prune: c.Bool("prune"), Overwrite: c.Bool("overwrite-addons"),
		IgnoreHelm: c.Bool("ignore-helm-kube-version"), SwitchIngress: c.Bool("switch-ingress"),
		ReplaceReleases: c.StringSlice("replace-release"),
	}
	if opened.World().Record.Exists() {
		o.RotateKey = file.RotateEncryptionKey
		if r := file.RotateCertificates; r != nil {
			o.Rotation = &plan.Rotation{Services: r.Services, CA: r.CACertificates}
		}
	}
	if o.CleanHosts, err = opened.KnownAddresses("--clean-host", c.StringSlice("clean-host")); err != nil {
		return o, err
	}
	if o.TakeHosts, err = opened.World().Addresses("--take-host", c.StringSlice("take-host")); err != nil {
		return o, err
	}
	o.MoveKubeletData, err = opened.KnownAddresses("--move-kubelet-data", c.StringSlice("move-kubelet-data"))
	if err != nil {
		return o, err
	}
	if o.RebuildEtcd, err = opened.World().Addresses("--rebuild-etcd", c.StringSlice("rebuild-etcd")); err != nil {
		return o, err
	}
	if o.RecoverFrom, err = opened.World().Addresses("--from", c.StringSlice("from")); err != nil {
		return o, err
	}
	if c.Bool("custom-certs") {
		dir := cmp.Or(c.String("cert-dir"), opened.Paths.CertDir)
		keys, err := pki.LoadDir(os.DirFS(dir))
		if err != nil {
			return o, fmt.Errorf("%s: %w", dir, err)
		}
		o.CustomKeys = &keys
	}
	return o, nil
}
