package cluster

import (
	"cmp"
	"context"

	"rke/internal/backup"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/report"
)

// Restore verifies a snapshot, and only then replaces the cluster's data by it.
func (c *Observed) Restore(ctx context.Context, source backup.Source, o UpOptions) error {
	agreed := true
	err := c.withRescue(o.Request, func(rescue *backup.Rescue) (err error) {
		if err := c.fetch(ctx, rescue, source); err != nil {
			return err
		}
		if question := c.world.RestoreQuestion(source.Name); o.Ask != nil && question != "" {
			if agreed, err = o.Ask(ctx, question); !agreed {
				return err
			}
		}
		return c.commitRestore(ctx, rescue, o)
	})
	if err != nil || !agreed {
		return err
	}
	return c.finishRestore(ctx, o)
}

// PlanRestore is the dry run of Restore. It does fetch and verify the snapshot.
func (c *Observed) PlanRestore(ctx context.Context, source backup.Source, o UpOptions) (*report.Plan, error) {
	p := report.NewPlan("snapshot-restore")
	return p, c.withRescue(o.Request, func(rescue *backup.Rescue) error {
		if err := c.fetch(ctx, rescue, source); err != nil {
			return err
		}
		return p.EndWith(c.planRestore(ctx, p, rescue, o))
	})
}

// withRescue keeps of the request what a restore heeds, and gives do a place for the data.
func (c *Observed) withRescue(r plan.Request, do func(*backup.Rescue) error) error {
	if err := c.request(plan.Request{
		Goal: plan.GoalRecover, Gone: c.gone,
		Adopt: r.Adopt, CleanHosts: r.CleanHosts, TakeHosts: r.TakeHosts, RecoverFrom: r.RecoverFrom,
	}); err != nil {
		return err
	}
	return backup.InTempDir(func(dir string) error {
		return do(&backup.Rescue{Store: c.Backups, Dir: dir, WaitTimeout: c.WaitTimeout})
	})
}

// fetch gets the snapshot, and passes the gates that need it.
func (c *Observed) fetch(ctx context.Context, rescue *backup.Rescue, source backup.Source) error {
	w := c.world
	if err := w.UnstoppableHosts(); err != nil {
		return err
	}
	if err := rescue.Fetch(ctx, source); err != nil {
		return err
	}
	if err := w.UntakenHosts(rescue.Record()); err != nil {
		return err
	}
	if len(w.Request.TakeHosts) > 0 {
		if err := c.recallRecord(ctx, rescue.Record().ID()); err != nil {
			return err
		}
	}
	return w.RestoreGates(rescue.Record())
}

// recallRecord stands in for a lost state file with the hosts' copy, if that is of this cluster, or
// of any if id is empty.
func (c *Observed) recallRecord(ctx context.Context, id string) error {
	if c.world.Record.Exists() {
		return nil
	}
	hostsState, found, err := c.world.OnlyState()
	if !found || id != "" && hostsState.ID() != id {
		return err
	}
	if err := c.useHostsState(ctx, hostsState); err != nil {
		return err
	}
	return c.world.UnstoppableHosts()
}

// beginRestore has the hosts judged by the snapshot's record from here on. Nothing is saved yet.
func (c *Observed) beginRestore(ctx context.Context, rescue *backup.Rescue) error {
	// An API that cannot tell is no reason to stop: it may be the reason to restore.
	blockers, err := c.rke1.VolumeBlockers(ctx)
	if err != nil {
		c.Log.Warnf("[takeover] Cannot tell whether the new kubelet can mount every volume: %v", err)
	} else if len(blockers) > 0 {
		return append(plan.Problems(blockers), "Nothing was changed")
	}
	rescue.RememberReplaced()
	if err := c.world.BeginRestore(*c.file, rescue.Record(), rescue.Description()); err != nil {
		return err
	}
	c.Lenient = false
	if err := c.resolve(); err != nil {
		return err
	}
	_, err = c.observer.Addons(ctx)
	return err
}

// commitRestore does all that can fail without harm, and then saves the record that commits to the restore.
func (c *Observed) commitRestore(ctx context.Context, rescue *backup.Rescue, o UpOptions) error {
	if err := c.beginRestore(ctx, rescue); err != nil {
		return err
	}
	if err := c.lockAsSeen(ctx); err != nil {
		return err
	}
	if err := c.world.Refused(); err != nil {
		return err
	}
	if err := c.Reports.Preflight(ctx, o.Preflight); err != nil {
		return err
	}
	err := c.run(ctx, rescue)
	if lost := c.fleet.CheckLease(); lost != nil && c.world.RestorePending() {
		return plan.Problems{lost.Error(), "The cluster was not changed"}
	}
	return err
}

// finishRestore is what a plain `rke up` does for a restore that was cut short.
func (c *Observed) finishRestore(ctx context.Context, o UpOptions) error {
	c.Lenient = false
	if err := c.resolve(); err != nil {
		return err
	}
	err := c.Up(ctx, UpOptions{Preflight: o.Preflight})
	for _, n := range c.gone {
		c.Log.Warnf("%s is still in %s: delete it there, or bring the host back and run `rke up` at once",
			n.Name(), c.Paths.Config)
	}
	switch {
	case err == nil:
	case c.fleet.CheckLease() != nil:
		return plan.Problems{
			fleet.ErrLockLost.Error(),
			"Do not repeat the restore, which would undo later writes: `rke up` finishes whatever is left",
		}
	case c.world.Record.Etcd.Restore != nil:
		return plan.Problems{err.Error(), "The restore is not finished. Put this right, then run `rke up`"}
	}
	return err
}

func (c *Observed) planRestore(ctx context.Context, p *report.Plan, rescue *backup.Rescue, o UpOptions) error {
	if err := c.beginRestore(ctx, rescue); err != nil {
		return err
	}
	if err := c.predict(ctx, p, false, c.Reports.Faults(o.Preflight)); err != nil {
		return err
	}
	return c.planFinish(ctx, p, o)
}

func (c *Observed) planFinish(ctx context.Context, p *report.Plan, o UpOptions) error {
	c.Lenient = false
	if err := cmp.Or(c.resolve(), c.request(plan.Request{})); err != nil {
		return err
	}
	return c.planUp(ctx, p, UpOptions{Preflight: o.Preflight})
}
