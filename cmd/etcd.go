package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/client/snapshot"
	"rke/internal/pure/config"
	"rke/internal/report"
	"rke/internal/tools/ui"
)

func (a *app) etcdCommand() *cli.Command {
	commands := []*cli.Command{
		a.snapshotSaveCommand(), a.snapshotListCommand(), a.snapshotVerifyCommand(), a.snapshotRestoreCommand(),
		a.snapshotDownloadCommand(), a.snapshotDeleteCommand(),
		a.recoverCommand(), a.etcdStatusCommand(), a.defragCommand(), a.agentCommand(),
	}
	return &cli.Command{
		Name:  "etcd",
		Usage: "save and restore snapshots, and look after etcd",
		Description: example("Snapshots have RKE1's layout, and lie in /opt/rke/etcd-snapshots on the etcd hosts.",
			"rke etcd snapshot-list"),
		Subcommands: commands,
	}
}

// withEtcd is withCluster for a cluster whose etcd is ours.
func (a *app) withEtcd(c *cli.Context, do func(*cluster.Observed) error) error {
	if err := requireS3Switch(c); err != nil {
		return err
	}
	n := needs{cluster: true, lenient: true, skipWorkers: true, onlyReads: c.Command.Name == "status"}
	return a.withFiles(c, n, func(opened *cluster.Cluster) error { return observeOwnEtcd(c, opened, n.met(do)) })
}

// withRescue needs no state file.
func (a *app) withRescue(c *cli.Context, skipWorkers bool, do func(*cluster.Observed) error) error {
	if err := requireS3Switch(c); err != nil {
		return err
	}
	file, o, err := a.prepare(c)
	if err != nil {
		return err
	}
	o.Scope.SkipWorkers, o.FromOtherCluster = skipWorkers, c.Bool("from-other-cluster")
	if o.Identities, err = readIdentities(c, o.Hosts.Passphrase); err != nil {
		return err
	}
	opened, err := cluster.OpenForRescue(file, o, c.StringSlice("gone"))
	if err != nil {
		return err
	}
	defer opened.Close()
	a.followJournal(c, opened)
	return observeOwnEtcd(c, opened, do)
}

func observeOwnEtcd(c *cli.Context, opened *cluster.Cluster, do func(*cluster.Observed) error) error {
	if opened.World().Config.ExternalEtcd() {
		return errors.New("this cluster uses an external etcd (services.etcd.external_urls), " +
			"which rke does not look after; use etcdctl on it")
	}
	if len(opened.World().Wanted(config.Node.IsEtcd)) == 0 {
		return errors.New("no node has the etcd role. Give it to one, three or five nodes in " + opened.Paths.Config)
	}
	return onceObserved(c, do)(opened)
}

func (a *app) etcdStatusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show etcd's members, leader, size and alarms",
		Description: example("Changes nothing. Exits 1 unless every member is healthy and there is no alarm.",
			"rke etcd status --output json"),
		Flags: hostFlags(0, outputFlag()),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			return a.withEtcd(c, func(observed *cluster.Observed) (err error) {
				members := report.Etcd(observed.World())
				if a.endProgress(); wantsJSON(c) {
					err = printJSON(out, members)
				} else {
					err = printEtcdReport(out, members)
				}
				if err == nil && !members.Healthy {
					return exitCode(exitFailure)
				}
				return err
			})
		},
	}
}

func printEtcdReport(out io.Writer, r report.EtcdReport) error {
	var rows [][]string
	for _, m := range r.Members {
		role, health := "follower", "healthy"
		switch {
		case m.Leader:
			role = "leader"
		case m.Learner:
			role = "learner"
		case !m.Healthy:
			role = "-"
		}
		if !m.Healthy {
			health = m.Problem
		}
		figures := []string{"-", "-", "-", "-", "-"}
		if m.Version != "" {
			figures = []string{
				m.Version, strconv.FormatInt(m.Revision, 10), mebibytes(m.Size), mebibytes(m.SizeInUse),
				mebibytes(m.Quota),
			}
		}
		identity, alarms := []string{m.Host, cmp.Or(m.ID, "-"), role}, cmp.Or(strings.Join(m.Alarms, ","), "none")
		rows = append(rows, slices.Concat(identity, figures, []string{alarms, health}))
	}
	header := []string{"HOST", "ID", "ROLE", "VERSION", "REVISION", "SIZE", "IN USE", "QUOTA", "ALARMS", "HEALTH"}
	err := ui.Table(out, header, rows)
	if err == nil && !r.Quorum {
		_, err = fmt.Fprintln(out, "\netcd has no quorum. Bring hosts back and run `rke up`; "+
			"if they are gone for good, run `rke etcd recover`.")
	}
	return err
}

func mebibytes(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

func (a *app) defragCommand() *cli.Command {
	return &cli.Command{
		Name:  "defrag",
		Usage: "give etcd's free space back, and clear a space alarm",
		Description: example("Goes member by member, the leader last. "+
			"With fewer than three members, the API pauses meanwhile.",
			"rke etcd defrag"),
		Flags: changeFlags(dryRunFlag()),
		Action: func(c *cli.Context) error {
			if a.isDryRun(c) {
				return a.withEtcd(c, func(observed *cluster.Observed) error {
					return a.showPlan(c)(observed.PlanDefragment(c.Context))
				})
			}
			err := a.withEtcd(c, func(observed *cluster.Observed) error { return observed.Defragment(c.Context) })
			return a.succeed(err, "Finished defragmenting etcd")
		},
	}
}

// agentCommand is what the etcd-rolling-snapshots container runs.
func (a *app) agentCommand() *cli.Command {
	return &cli.Command{
		Name:   "snapshot-agent",
		Hidden: true,
		Flags:  []cli.Flag{&cli.StringFlag{Name: "settings", Required: true}},
		Action: func(c *cli.Context) error { return snapshot.RunAgent(c.Context, c.String("settings"), a.log.Infof) },
	}
}
