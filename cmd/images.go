package cmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/client/images"
	"rke/internal/client/state"
	"rke/internal/fleet"
	"rke/internal/pure/config"
	"rke/internal/pure/record"
)

func (a *app) imagesCommand() *cli.Command {
	return &cli.Command{
		Name:  "images",
		Usage: "list, save or push the images that cluster.yml needs",
		Description: example("Prints one image a line and contacts no host. "+
			"For an upgrade, it includes the images of every step on the way.",
			"rke images --config cluster.yml"),
		Flags:       []cli.Flag{configFlag()},
		Subcommands: []*cli.Command{a.imagesSaveCommand(), a.imagesPushCommand()},
		Action: func(c *cli.Context) error {

			out := a.dataOutput()
			file, err := a.loadFile(c)
			if err != nil {
				return err
			}
			names, err := cluster.NeededImages(file, a.recordIfAny(c))
			if err == nil {
				_, err = fmt.Fprintln(out, strings.Join(names, "\n"))
			}
			return err
		},
	}
}

func (a *app) recordIfAny(c *cli.Context) record.Record {
	r, _, err := state.Load(config.PathsFor(c.String("config")).State)
	if err != nil {
		a.log.Warnf("Listing the images of a new cluster: %v", err)
	}
	return r
}

func archiveFlags(more ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		configFlag(),
		&cli.StringFlag{Name: "file", TakesFile: true, Usage: "the archive's `FILE`"},
		&cli.BoolFlag{Name: "plain-http", Usage: "speak HTTP to a registry that has no TLS"},
	}, more...)
}

// forArchive reads what both commands on an archive need.
func (a *app) forArchive(c *cli.Context) (*config.Cluster, images.Registries, error) {
	if c.String("file") == "" {
		return nil, images.Registries{}, errors.New("name the archive with --file")
	}
	file, err := a.loadFile(c)
	if err == nil {
		err = file.ReadSecrets()
	}
	if err != nil {
		return nil, images.Registries{}, err
	}
	registries := fleet.Registries(file)
	registries.PlainHTTP = c.Bool("plain-http")
	return file, registries, nil
}

func (a *app) imagesSaveCommand() *cli.Command {
	return &cli.Command{
		Name:  "save",
		Usage: "download all that cluster.yml needs into one file",
		Description: example("Saves images, charts and manifests, for every version on the way of an upgrade. "+
			"It contacts no host.",
			"rke images save --file cluster.tar --arch amd64,arm64"),
		Flags: archiveFlags(
			&cli.StringSliceFlag{Name: "arch", Value: cli.NewStringSlice("amd64"), Usage: "the hosts' `ARCHITECTURES`"},
			&cli.StringSliceFlag{Name: "image", Usage: "also save `IMAGE`, for the workers"},
			&cli.StringFlag{
				Name: "from", DefaultText: "the state file's",
				Usage: "the `VERSION` of Kubernetes that an upgrade starts from",
			},
		),
		Action: func(c *cli.Context) error {
			file, registries, err := a.forArchive(c)
			if err != nil {
				return err
			}
			order, err := cluster.ArchiveOrder(c.Context, file, a.recordIfAny(c), cluster.ArchiveOptions{
				Architectures: c.StringSlice("arch"), Images: c.StringSlice("image"), From: c.String("from"),
			})
			if err != nil {
				return err
			}
			order.Saving = func(image string) { a.log.Infof("[images] Saving %s", image) }
			return a.succeed(registries.Save(c.Context, c.String("file"), order),
				"Saved %d image(s) and %d chart(s) or manifest(s) in %s",
				len(order.Images), len(order.Downloads), c.String("file"))
		},
	}
}

func (a *app) imagesPushCommand() *cli.Command {
	return &cli.Command{
		Name:  "push",
		Usage: "fill the default registry from an archive",
		Description: example("Pushes to the entry of private_registries that has is_default. It contacts no host.",
			"rke images push --file cluster.tar"),
		Flags: archiveFlags(),
		Action: func(c *cli.Context) error {
			_, registries, err := a.forArchive(c)
			if err != nil {
				return err
			} else if registries.Default == "" {
				return fmt.Errorf("%s has no entry of private_registries with `is_default: true`; "+
					"add one, or do without a registry by `rke up --images`", c.String("config"))
			}
			archive, err := images.Open(c.String("file"), "")
			if err != nil {
				return err
			}
			defer func() { _ = archive.Close() }()
			err = registries.Push(c.Context, archive, func(what string, wasThere bool) {
				a.log.Infof("[images] %s %s", map[bool]string{true: "Found", false: "Pushed"}[wasThere], what)
			})
			return a.succeed(err, "%s has all of %s", registries.Default, c.String("file"))
		},
	}
}
