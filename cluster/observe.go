package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"rke/internal/backup"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/report"
	"rke/internal/rke1"
)

// Observed is a Cluster whose hosts, etcd and API have been read. Only Observe makes one.
type Observed struct {
	*Cluster
	// Backups and Reports change nothing that the planner looks after.
	Backups *backup.Store
	Reports *report.Reporter
	rke1    *rke1.Inspector
	// previewed is set once the run has given its summary.
	previewed bool
}

// Observe reads the cluster, and takes up a newer state if a host has one.
func (c *Cluster) Observe(ctx context.Context) (*Observed, error) {
	if !c.Lenient {
		c.observer.CompareAddons()
	}
	task := c.Progress.Begin("dialer", "", fmt.Sprintf("Reading %d host(s)", len(c.world.Hosts)))
	err := c.read(ctx, c.Hosts.SSHWait)
	if err == nil && c.ByHostsState && !c.world.Record.Exists() {
		err = c.readByHostsState(ctx)
	}
	if task.End(err); err != nil {
		return nil, err
	}
	return c.observed(), nil
}

func (c *Cluster) observed() *Observed {
	o := &Observed{Cluster: c, rke1: &rke1.Inspector{World: c.world, Fleet: c.fleet}}
	o.Backups = &backup.Store{
		World: c.world, Fleet: c.fleet, File: c.file, Log: c.Log, Progress: c.Progress,
		FromOtherCluster: c.FromOtherCluster, Identities: c.Identities,
	}
	o.Reports = &report.Reporter{
		World: c.world, Fleet: c.fleet, Observer: c.observer, Backups: o.Backups, RKE1: o.rke1,
		File: c.file, Log: c.Log, Progress: c.Progress, Version: c.Version,
	}
	return o
}

func (c *Cluster) read(ctx context.Context, sshWait time.Duration) error {
	w := c.world
	if err := c.readHosts(ctx, sshWait); err != nil {
		return err
	}
	changed, err := c.learnRecord()
	if err == nil && changed {
		// Other keys open other doors, and the newer state may know other hosts.
		err = c.readHosts(ctx, 0)
	}
	if err != nil {
		return err
	}
	unseenMember := slices.ContainsFunc(w.Hosts, func(h *plan.Host) bool { return !h.Seen() && h.Node.IsEtcd() })
	if c.observer.Services(ctx, unseenMember); w.Scope.UpdateOnly {
		c.observer.Hosts(ctx, w.IncludeNewNodes(), sshWait)
	}
	return context.Cause(ctx)
}

func (c *Cluster) readHosts(ctx context.Context, sshWait time.Duration) error {
	err := c.world.ApplyScope()
	if err != nil {
		return err
	}
	c.observer.Hosts(ctx, c.world.Hosts, sshWait)
	return c.observer.FollowClock(ctx)
}

// learnRecord replaces the record by what the hosts know better, and reports whether they must be read again.
func (c *Cluster) learnRecord() (bool, error) {
	w := c.world
	newer, found, err := w.NewerState()
	switch {
	case err != nil:
		return false, err
	case found:
		c.Log.Warnf("[state] %s is older than the cluster's state (serial %d, not %d); using the copy on %s",
			c.Paths.State, w.Record.Serial, newer.Serial, newer.Host.Label())
		w.UseNewerState(newer)
		return true, c.resolve()
	case !w.HasToLearnFromRKE1():
		return false, nil
	}
	newKeys, tooOld := rke1.Learn(w)
	if newKeys {
		c.Log.Warn("[state] The control plane hosts have other keys than the state file; using theirs")
	}
	if tooOld != nil && !c.Lenient {
		return false, tooOld
	}
	return newKeys, c.resolve()
}

func (c *Cluster) readByHostsState(ctx context.Context) error {
	// Without one that fits, the command says what it says of any hosts without a state file.
	found, fits, _ := c.world.StateToReadBy()
	if c.borrowsState = fits; !fits {
		return nil
	}
	return c.useHostsState(ctx, found)
}

// useHostsState stands in for a lost state file with a host's copy, and reads the hosts again with its keys.
func (c *Cluster) useHostsState(ctx context.Context, found plan.StateCopy) error {
	c.Log.Infof("[state] There is no usable %s; going by the copy on %s", c.Paths.State, found.Host.Label())
	c.world.UseNewerState(found)
	if err := c.resolve(); err != nil {
		return err
	}
	return c.read(ctx, observe.NoRetry)
}
