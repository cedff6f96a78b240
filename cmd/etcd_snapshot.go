package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	utilio "k8s.io/utils/io"

	"rke/cluster"
	"rke/internal/backup"
	"rke/internal/client/snapshot"
	"rke/internal/pure/machine"
	"rke/internal/tools/ui"
)

const maxSmallFile = 1 << 20

func s3Flags(more ...cli.Flag) []cli.Flag {
	return append(more,
		&cli.BoolFlag{Name: "s3", Usage: "use the bucket that these flags name, and not cluster.yml's"},
		&cli.StringFlag{Name: "s3-endpoint", Value: "s3.amazonaws.com", Usage: "the S3 server's `HOST[:PORT]`"},
		&cli.StringFlag{Name: "s3-endpoint-ca", TakesFile: true, Usage: "a `FILE` with the CA of the S3 server"},
		&cli.StringFlag{
			Name: "access-key", Usage: "the S3 access `KEY`; without keys, an etcd host's instance role is used",
		},
		&cli.StringFlag{
			Name: "secret-key", Usage: "the S3 secret `KEY`; RKE_S3_SECRET_KEY keeps it off the command line",
		},
		&cli.StringFlag{Name: "bucket-name", Usage: "the S3 `BUCKET`"},
		&cli.StringFlag{Name: "region", Usage: "the S3 `REGION`"},
		&cli.StringFlag{Name: "folder", Usage: "the `FOLDER` in the bucket"},
	)
}

// givenS3Flag names a flag that describes a bucket and has a value, or returns "".
func givenS3Flag(c *cli.Context) string {
	for _, flag := range s3Flags()[1:] {
		if name := flag.Names()[0]; c.IsSet(name) && c.String(name) != "" {
			return name
		}
	}
	return ""
}

// requireS3Switch keeps a command from passing over the bucket that its flags name, as RKE1 did.
func requireS3Switch(c *cli.Context) error {
	if given := givenS3Flag(c); given != "" && !c.Bool("s3") {
		return fmt.Errorf("--%s needs --s3. Add it to use the bucket that the flags name, "+
			"or leave the S3 flags out to use cluster.yml's", given)
	}
	return nil
}

// s3Place gives the bucket of the flags, else that of the file, else nil. As under RKE1, the flags
// replace all of the file's settings.
func s3Place(c *cli.Context, observed *cluster.Observed) (*machine.S3, error) {
	inFile := observed.World().Config.S3()
	switch {
	case !c.Bool("s3"), givenS3Flag(c) == "" && inFile != nil:
		return inFile, nil
	case c.String("bucket-name") == "" && !strings.HasPrefix(c.String("name"), "s3://"):
		return nil, errors.New("--s3 needs --bucket-name")
	}
	place := &machine.S3{
		Endpoint: c.String("s3-endpoint"), Region: c.String("region"),
		Bucket: c.String("bucket-name"), Folder: c.String("folder"),
		AccessKey: c.String("access-key"), SecretKey: cmp.Or(c.String("secret-key"), os.Getenv("RKE_S3_SECRET_KEY")),
	}
	if path := c.String("s3-endpoint-ca"); path != "" {
		var err error
		if place.CustomCA, err = readSmallFile(path); err != nil {
			return nil, fmt.Errorf("--s3-endpoint-ca: %w", err)
		}
	}
	return place, nil
}

func readSmallFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	text, err := utilio.ReadAtMost(file, maxSmallFile+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxSmallFile>>20)
	}
	return string(text), err
}

func (a *app) snapshotSaveCommand() *cli.Command {
	return &cli.Command{
		Name:  "snapshot-save",
		Usage: "take a snapshot now",
		Description: example("Verifies it, and puts it with the state file on every etcd host within reach, "+
			"and in S3 if a bucket is set.",
			"rke etcd snapshot-save --name before-upgrade"),
		Flags: hostFlags(0, s3Flags(
			&cli.StringFlag{Name: "name", DefaultText: "rke_etcd_snapshot_<time>", Usage: "the snapshot's `NAME`"},
			&cli.BoolFlag{Name: "overwrite", Usage: "replace a snapshot of that name"},
		)...),
		Action: a.snapshotSave,
	}
}

func (a *app) snapshotSave(c *cli.Context) error {
	name := c.String("name")
	if name == "" {
		name = snapshot.ManualName(time.Now())
		a.log.Warnf("Name of the snapshot is not specified, using [%s]", name)
	}
	o := backup.SaveOptions{Name: strings.TrimSuffix(name, snapshot.Extension), Overwrite: c.Bool("overwrite")}
	if err := snapshot.CheckName(o.Name); err != nil {
		return err
	}
	var skipped []string
	err := a.withEtcd(c, func(observed *cluster.Observed) (err error) {
		if o.S3, err = s3Place(c, observed); err != nil {
			return err
		}
		skipped = observed.Backups.UnusableEtcdHosts()
		return observed.Backups.Save(c.Context, o)
	})
	if len(skipped) > 0 {
		return a.succeed(err, "Finished saving/uploading snapshot [%s], but not on %s",
			name, strings.Join(skipped, ", "))
	}
	return a.succeed(err, "Finished saving/uploading snapshot [%s] on all etcd hosts", name)
}

func (a *app) snapshotListCommand() *cli.Command {
	return &cli.Command{
		Name:  "snapshot-list",
		Usage: "list the snapshots on the hosts and in S3",
		Description: example("Shows each one's time and size, and where its copies are. It needs no state file.",
			"rke etcd snapshot-list --output json"),
		Flags: hostFlags(0, s3Flags(outputFlag())...),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			return a.withRescue(c, true, func(observed *cluster.Observed) error {
				place, err := s3Place(c, observed)
				if err != nil {
					return err
				}
				list, err := observed.Backups.List(c.Context, place)
				if a.endProgress(); wantsJSON(c) {
					return errors.Join(printJSON(out, list), err)
				}
				return errors.Join(printSnapshots(out, list), err)
			})
		},
	}
}

func printSnapshots(out io.Writer, list []backup.Snapshot) error {
	var rows [][]string
	for _, s := range list {
		var places []string
		for _, c := range s.Copies {
			places = append(places, c.Where)
		}
		rows = append(rows, []string{
			s.Name, s.Time.Format(time.RFC3339), mebibytes(s.Size), strings.Join(places, ", "),
		})
	}
	return ui.Table(out, []string{"NAME", "TIME", "SIZE", "COPIES"}, rows)
}

// sourceFlags are those that name a snapshot to read, and its keys.
func sourceFlags(more ...cli.Flag) []cli.Flag {
	return s3Flags(append(append([]cli.Flag{
		&cli.StringFlag{
			Name: "name", Required: true,
			Usage: "the snapshot: a `NAME`, with or without .zip, a local path or s3://bucket/key",
		},
		&cli.BoolFlag{
			Name: "use-local-state", Usage: "take the keys from the local state file, and not from the snapshot",
		},
		identityFlag(),
	}, customCertFlags()...), more...)...)
}

func (a *app) snapshotSource(c *cli.Context, observed *cluster.Observed, o cluster.UpOptions) (backup.Source, error) {
	place, err := s3Place(c, observed)
	return backup.Source{
		Name: c.String("name"), S3: place, PreferS3: c.Bool("s3"), UseLocalState: c.Bool("use-local-state"),
		CustomKeys: o.CustomKeys,
	}, err
}

func (a *app) snapshotVerifyCommand() *cli.Command {
	return &cli.Command{
		Name:  "snapshot-verify",
		Usage: "check that a snapshot can be restored",
		Description: example("Checks the checksum and structure of one copy, and that the keys fit its data. "+
			"It changes nothing.",
			"rke etcd snapshot-verify --name before-upgrade"),
		Flags: hostFlags(0, sourceFlags(outputFlag(),
			&cli.BoolFlag{Name: "from-other-cluster", Usage: "check the snapshot even if it is another cluster's"},
		)...),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			return a.withRescue(c, true, func(observed *cluster.Observed) error {
				return a.snapshotVerify(c, observed, out)
			})
		},
	}
}

func (a *app) snapshotVerify(c *cli.Context, observed *cluster.Observed, out io.Writer) error {
	o, err := upOptions(c, observed.Cluster)
	if err != nil {
		return err
	}
	source, err := a.snapshotSource(c, observed, o)
	if err != nil {
		return err
	}
	v, err := observed.Backups.Verify(c.Context, source)
	if err != nil {
		return err
	}
	if a.endProgress(); wantsJSON(c) {
		return printJSON(out, v)
	}
	verdict := "Snapshot [%s] can be restored"
	if v.OtherCluster {
		verdict = "Snapshot [%s] is sound, but is another cluster's: a restore needs --from-other-cluster"
	}
	return a.succeed(ui.Table(out, nil, [][]string{
		{"Copy:", v.Where}, {"SHA-256:", v.Digest}, {"Database:", mebibytes(v.Size)},
		{"Revision:", strconv.FormatInt(v.Revision, 10)},
		{"Kubernetes:", v.Kubernetes}, {"etcd:", v.Etcd}, {"Keys:", v.Keys},
	}), verdict, source.Name)
}
