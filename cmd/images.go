package cmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/internal/client/state"
	"rke/internal/pure/config"
	"rke/internal/pure/record"
)

func (a *app) imagesCommand() *cli.Command {
	return &cli.Command{
		Name:  "images",
		Usage: "list the images that cluster.yml needs",
		Description: example("Prints one image a line and contacts no host. "+
			"For an upgrade, it includes the images of every step on the way.",
			"rke images --config cluster.yml"),
		Flags: []cli.Flag{configFlag()},
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			file, err := a.loadFile(c)
			if err != nil {
				return err
			}
			r, _, err := state.Load(config.PathsFor(c.String("config")).State)
			if err != nil {
				a.log.Warnf("Listing the images of a new cluster: %v", err)
			}
			images, err := neededImages(file, r)
			if err == nil {
				_, err = fmt.Fprintln(out, strings.Join(images, "\n"))
			}
			return err
		},
	}
}

func neededImages(file *config.Cluster, r record.Record) ([]string, error) {
	target, err := file.Resolve(r.Pinned)
	if err != nil {
		return nil, err
	}
	images := target.ImageList()
	running, err := config.ParseVersion(r.Pinned.KubernetesVersion)
	if err == nil && running.Minor < target.Version().Minor {
		steps := config.UpgradePath(running, target.Version())
		if r.Takeover.Converting {
			steps = append(steps, running)
		}
		for _, v := range steps {
			step := *target
			step.KubernetesVersion = v.String()
			images = append(images, step.ImageList()...)
		}
	}
	if v, err := config.ParseVersion(r.EtcdVersion); err == nil && !target.ExternalEtcd() {
		if !r.FromRKE1 {
			images = append(images, target.EtcdImage(v))
		}
		for v != config.NextEtcd(v, target.EtcdVersion()) {
			v = config.NextEtcd(v, target.EtcdVersion())
			images = append(images, target.EtcdImage(v))
		}
	}
	slices.Sort(images)
	return slices.Compact(images), nil
}
