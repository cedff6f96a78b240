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
	"rke/internal/tools/ui"
)

func (a *app) etcdCommand() *cli.Command {
	commands := []*cli.Command{
		a.snapshotSaveCommand(), a.snapshotListCommand(), a.snapshotVerifyCommand(), a.snapshotRestoreCommand(),
		a.recoverCommand(), a.etcdStatusCommand(), a.defragCommand(), a.agentCommand(),
	}
	return &cli.Command{
		Name:        "etcd",
		Usage:       "save and restore snapshots, and look after etcd",
		Description: example("Snapshots have RKE1's layout, and lie in /opt/rke/etcd-snapshots on the etcd hosts.", "rke etcd snapshot-list"),
		Subcommands: commands,
	}
}

// withEtcd is withSession for a cluster whose etcd is ours.
func (a *app) withEtcd(c *cli.Context, do func(*cluster.Session) error) error {
	if err := requireS3Switch(c); err != nil {
		return err
	}
	return a.withSession(c, needs{cluster: true, lenient: true, onlyKeepers: true, noObserve: true}, func(s *cluster.Session) error {
		if err := observeOwnEtcd(c, s); err != nil {
			return err
		}
		return do(s)
	})
}

// withRescue needs no state file.
func (a *app) withRescue(c *cli.Context, onlyKeepers bool, do func(*cluster.Rescue) error) error {
	if err := requireS3Switch(c); err != nil {
		return err
	}
	file, o, err := a.prepare(c)
	if err != nil {
		return err
	}
	o.OnlyKeepers, o.FromOtherCluster = onlyKeepers, c.Bool("from-other-cluster")
	s, err := cluster.OpenRescue(file, o, c.StringSlice("gone"))
	if err != nil {
		return err
	}
	defer s.Close()
	if err := observeOwnEtcd(c, s.Session); err != nil {
		return err
	}
	return do(s)
}

func observeOwnEtcd(c *cli.Context, s *cluster.Session) error {
	if s.World().Config.ExternalEtcd() {
		return errors.New("this cluster uses an external etcd (services.etcd.external_urls), which rke does not look after; use etcdctl on it")
	}
	if len(s.World().Wanted(config.Node.IsEtcd)) == 0 {
		return errors.New("no node has the etcd role. Give it to one, three or five nodes in " + s.Paths.Config)
	}
	return s.Observe(c.Context)
}

func (a *app) etcdStatusCommand() *cli.Command {
	return &cli.Command{
		Name:        "status",
		Usage:       "show etcd's members, leader, size and alarms",
		Description: example("Changes nothing. Exits 1 unless every member is healthy and there is no alarm.", "rke etcd status --output json"),
		Flags:       hostFlags(0, outputFlag()),
		Action: func(c *cli.Context) error {
			out := a.dataOutput()
			return a.withEtcd(c, func(s *cluster.Session) (err error) {
				report := s.EtcdReport()
				if a.endProgress(); wantsJSON(c) {
					err = printJSON(out, report)
				} else {
					err = printEtcdReport(out, report)
				}
				if err == nil && !report.Healthy {
					return exitCode(exitFailure)
				}
				return err
			})
		},
	}
}

func printEtcdReport(out io.Writer, report cluster.EtcdReport) error {
	var rows [][]string
	for _, m := range report.Members {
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
			figures = []string{m.Version, strconv.FormatInt(m.Revision, 10), mebibytes(m.Size), mebibytes(m.SizeInUse), mebibytes(m.Quota)}
		}
		rows = append(rows, slices.Concat([]string{m.Host, cmp.Or(m.ID, "-"), role}, figures, []string{cmp.Or(strings.Join(m.Alarms, ","), "none"), health}))
	}
	err := ui.Table(out, []string{"HOST", "ID", "ROLE", "VERSION", "REVISION", "SIZE", "IN USE", "QUOTA", "ALARMS", "HEALTH"}, rows)
	if err == nil && !report.Quorum {
		_, err = fmt.Fprintln(out, "\netcd has no quorum. Bring hosts back and run `rke up`; if they are gone for good, run `rke etcd recover`.")
	}
	return err
}

func mebibytes(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

func (a *app) defragCommand() *cli.Command {
	return &cli.Command{
		Name:  "defrag",
		Usage: "give etcd's free space back, and clear a space alarm",
		Description: example("Goes member by member, the leader last. With fewer than three members, the API pauses meanwhile.",
			"rke etcd defrag"),
		Flags: changeFlags(),
		Action: func(c *cli.Context) error {
			return a.succeed(a.withEtcd(c, func(s *cluster.Session) error { return s.Defragment(c.Context) }), "Finished defragmenting etcd")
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
