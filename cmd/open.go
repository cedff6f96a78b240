package cmd

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/urfave/cli/v2"

	"rke/cluster"
	"rke/internal/backup"
	"rke/internal/client/images"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/tools/ui"
)

// loadFile reads cluster.yml and logs its warnings.
func (a *app) loadFile(c *cli.Context) (*config.Cluster, error) {
	path := c.String("config")
	where, err := placementOf(c)
	if err != nil {
		return nil, err
	}
	load := config.Load
	if where == local {
		load = config.LoadLocal
	}
	file, report, err := load(path)
	if where == local && errors.Is(err, fs.ErrNotExist) {
		return config.Local(nil), nil
	}
	if err != nil {
		return nil, unreadable(err)
	}
	if a.lenient {
		report = report.Lenient()
	}
	if err = report.Err(path); err == nil && c.Bool("strict") && len(report.Warnings) > 0 {
		return nil, errors.Join(config.Report{Errors: report.Warnings}.Err(path),
			fmt.Errorf("--strict: %s has %d warning(s)", path, len(report.Warnings)))
	}
	for _, warning := range report.Warnings {
		a.log.Warn(warning.At(path))
	}
	return file, err
}

func unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; name the cluster's file with --config, or write one with `rke config`", err)
	}
	return err
}

// prepare gives the cluster's file and the way to its hosts.
func (a *app) prepare(c *cli.Context) (*config.Cluster, cluster.Options, error) {
	file, o, err := a.readOptions(c)
	if err != nil {
		return nil, o, err
	}
	return place(c, file, o)
}

// readOptions reads cluster.yml with its secrets, and the flags that say how to reach its hosts.
func (a *app) readOptions(c *cli.Context) (*config.Cluster, cluster.Options, error) {
	a.log.Infof("Running RKE version: %s", version)
	for _, dir := range backup.DeleteAbandonedTempDirs() {
		a.log.Infof("Deleted [%s], in which a killed run had left a snapshot's data", dir)
	}
	file, err := a.loadFile(c)
	if err == nil {
		err = file.ReadSecrets()
	}
	if err != nil {
		return nil, cluster.Options{}, err
	}
	if c.Bool("ssh-agent-auth") {
		file.SSHAgentAuth, file.BastionHost.SSHAgentAuth = true, true
		for i := range file.Nodes {
			file.Nodes[i].SSHAgentAuth = true
		}
	}
	a.progress = ui.NewProgress(a.logFile, a.log)
	o := cluster.Options{
		Paths: config.PathsFor(c.String("config")), Log: a.log, Progress: a.progress, Version: version,
		LockTimeout: c.Duration("lock-timeout"), WaitTimeout: c.Duration("wait-timeout"),
		Scope: plan.Scope{Limit: c.StringSlice("limit"), UpdateOnly: c.Bool("update-only")},
		Hosts: fleet.Options{
			SSHWait: c.Duration("ssh-wait"), AcceptHostKeys: c.StringSlice("accept-host-key"),
			Concurrency: c.Int("concurrency"), HostTimeout: c.Duration("host-timeout"),
		},
	}
	if path := c.String("images"); path != "" {
		if o.Hosts.Archive, err = images.Open(path, file.DefaultRegistry()); err != nil {
			return nil, o, fmt.Errorf("--images: %w", err)
		}
	}
	if interactive() {
		o.Hosts.Passphrase = func(keyPath string) ([]byte, error) { return a.askPassphrase(c.Context, keyPath) }
	}
	return file, o, nil
}

// needs says what a command asks of the cluster.
type needs struct {
	cluster     bool // there must be a state file
	lenient     bool // see cluster.Options
	skipWorkers bool
	// onlyReads lets the hosts' copy of the state stand in for a missing file.
	onlyReads bool
}

// withFiles opens the cluster, and runs do on it before any host is contacted.
func (a *app) withFiles(c *cli.Context, n needs, do func(*cluster.Cluster) error) error {
	a.lenient = n.lenient
	if err := a.readReviewedPlan(c); err != nil {
		return err
	}
	file, o, err := a.prepare(c)
	if err != nil {
		return err
	}
	o.Lenient, o.Scope.SkipWorkers, o.ByHostsState = n.lenient, n.skipWorkers, n.onlyReads
	o.FromOtherCluster = c.Bool("from-other-cluster")
	opened, err := cluster.Open(file, o)
	if err != nil {
		return err
	}
	defer opened.Close()
	a.followJournal(c, opened)
	if n.cluster && !n.onlyReads {
		if err := opened.RequireState(); err != nil {
			return err
		}
	}
	return do(opened)
}

// withCluster also observes it.
func (a *app) withCluster(c *cli.Context, n needs, do func(*cluster.Observed) error) error {
	return a.withFiles(c, n, onceObserved(c, n.met(do)))
}

// met runs do only if a state was found, on disk or on the hosts, provided that the command needs one.
func (n needs) met(do func(*cluster.Observed) error) func(*cluster.Observed) error {
	return func(observed *cluster.Observed) error {
		if err := observed.RequireState(); n.cluster && err != nil {
			if unreached := observed.World().UnreachableList(); len(unreached) > 0 {
				return plan.Conclude("these hosts cannot be asked for a copy of the state", unreached,
					"Also, "+err.Error())
			}
			return err
		}
		return do(observed)
	}
}

func onceObserved(c *cli.Context, do func(*cluster.Observed) error) func(*cluster.Cluster) error {
	return func(opened *cluster.Cluster) error {
		observed, err := opened.Observe(c.Context)
		if err != nil {
			return err
		}
		return do(observed)
	}
}

// succeed ends a command with the line that scripts look for.
func (a *app) succeed(err error, format string, args ...any) error {
	if err == nil {
		a.endProgress()
		for _, line := range a.changes() {
			a.log.Info("[result] " + line)
		}
		a.log.Infof(format, args...)
	}
	return err
}
