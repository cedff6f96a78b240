package cmd

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/client/snapshot"
)

func identityFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name: "identity", TakesFile: true, Usage: "a `FILE` with the age or SSH private key of an encrypted snapshot",
	}
}

// readIdentities comes before any host is contacted. passphrase is nil without a terminal.
func readIdentities(c *cli.Context, passphrase func(path string) ([]byte, error)) (all []snapshot.Identity, _ error) {
	for _, path := range c.StringSlice("identity") {
		text, err := readSmallFile(path)
		if err != nil {
			return nil, fmt.Errorf("--identity: %w", err)
		}
		var ask func() ([]byte, error)
		if passphrase != nil {
			ask = func() ([]byte, error) { return passphrase(path) }
		}
		identities, err := snapshot.ParseIdentities([]byte(text), ask)
		if err != nil {
			return nil, fmt.Errorf("--identity: %s %w", path, err)
		}
		all = append(all, identities...)
	}
	return all, nil
}

func (a *app) snapshotDownloadCommand() *cli.Command {
	return &cli.Command{
		Name:  "snapshot-download",
		Usage: "copy a snapshot to this machine",
		Description: example("Checks the copy, and writes it as it is stored: an encrypted one stays so. "+
			"It needs no state file.", "rke etcd snapshot-download --name before-upgrade"),
		Flags: hostFlags(0, s3Flags(
			&cli.StringFlag{Name: "name", Required: true, Usage: "the snapshot: a `NAME`, or s3://bucket/key"},
			&cli.StringFlag{Name: "file", DefaultText: "NAME.zip", TakesFile: true, Usage: "the new `FILE` to write"},
			identityFlag(),
			&cli.BoolFlag{Name: "from-other-cluster", Usage: "take the snapshot even if it is another cluster's"},
		)...),
		Action: func(c *cli.Context) error {
			name := strings.TrimSuffix(path.Base(c.String("name")), snapshot.Extension)
			file := cmp.Or(c.String("file"), name+snapshot.Extension)
			return a.withRescue(c, true, func(observed *cluster.Observed) error {
				source, err := a.snapshotSource(c, observed, cluster.UpOptions{})
				if err != nil {
					return err
				}
				where, err := observed.Backups.Download(c.Context, source, file)
				return a.succeed(err, "Wrote snapshot [%s] to [%s], from %s", name, file, where)
			})
		},
	}
}

func (a *app) snapshotDeleteCommand() *cli.Command {
	return &cli.Command{
		Name:  "snapshot-delete",
		Usage: "delete a snapshot from the hosts and from S3",
		Description: example("Needs every etcd host. On a terminal it asks first.",
			"rke etcd snapshot-delete --name before-upgrade"),
		Flags: changeFlags(s3Flags(
			&cli.StringFlag{Name: "name", Required: true, Usage: "the snapshot's `NAME`"},
			&cli.BoolFlag{Name: "force", Usage: "do not ask"},
			&cli.BoolFlag{Name: "from-other-cluster", Usage: "delete it in the bucket even if another cluster's"},
			dryRunFlag(),
		)...),
		Action: a.snapshotDelete,
	}
}

func (a *app) snapshotDelete(c *cli.Context) error {
	name, dryRun := strings.TrimSuffix(c.String("name"), snapshot.Extension), a.isDryRun(c)
	if err := snapshot.CheckName(name); err != nil {
		return err
	}
	return a.withEtcd(c, func(observed *cluster.Observed) error {
		place, err := s3Place(c, observed)
		if err != nil {
			return err
		}
		deletion, err := observed.Backups.FindCopies(c.Context, name, place)
		if err != nil {
			return err
		}
		if dryRun {
			return a.showPlan(c)(observed.PlanDeletion(c.Context, deletion))
		}
		if interactive() && !c.Bool("force") {
			question := fmt.Sprintf("Delete snapshot [%s] from %d host(s)", name, len(deletion.Hosts))
			if deletion.Bucket != "" {
				question += " and from " + deletion.Bucket
			}
			if yes, err := a.ask(c.Context, question); !yes {
				return err
			}
		}
		return a.succeed(observed.DeleteSnapshot(c.Context, deletion), "Deleted snapshot [%s]", name)
	})
}
