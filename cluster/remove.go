package cluster

import (
	"context"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/report"
)

// Remove takes the cluster off its hosts, and reports whether the operator let it. ask may be nil.
func (c *Observed) Remove(ctx context.Context, r plan.Request, ask Question) (bool, error) {
	agreed, err := c.removal(ctx, r)
	if err != nil {
		return false, err
	}
	warned := c.world.RemovalWarnings(agreed)
	warn(c.Log, "[remove] ", warned)
	if ask != nil {
		if yes, err := ask(ctx, c.world.RemovalQuestion(agreed)); !yes {
			return false, err
		}
	}
	if err := c.lock(ctx, c.reload); err != nil {
		return false, err
	}
	// If the gate refuses now, the run says so.
	now, _ := c.world.Removal()
	if slices.ContainsFunc(now.Erase, func(h *plan.Host) bool { return !slices.Contains(agreed.Erase, h) }) {
		return false, errOvertaken
	}
	// etcd may have stopped while the question was open, and then no snapshot is taken.
	isOld := func(warning string) bool { return slices.Contains(warned, warning) }
	warn(c.Log, "[remove] ", slices.DeleteFunc(c.world.RemovalWarnings(now), isOld))
	if err = c.run(ctx, nil); c.world.Run.Did(plan.DeleteLocal, "", c.Paths.State) {
		if holders := c.Backups.Holders(ctx, now.Erase); len(holders) > 0 {
			c.Log.Warnf("[remove] Snapshots are kept in %s on %s. They hold every key and Secret: "+
				"delete them before the machines leave your hands", machine.SnapshotDir, plan.Labels(holders))
		}
		return true, nil // that is the last step, so a late interruption spoils nothing
	}
	return true, explainCutShort(ctx, c.fleet, err, "The state file is kept. Run `rke remove` again to finish")
}

// PlanRemove is the dry run of Remove.
func (c *Observed) PlanRemove(ctx context.Context, r plan.Request) (*report.Plan, error) {
	removal, err := c.removal(ctx, r)
	if err != nil {
		return nil, err
	}
	p := report.NewPlan("remove", c.world.ClusterRef())
	p.Warnings = c.world.RemovalWarnings(removal)
	return p, p.EndWith(c.predict(ctx, p, false, nil))
}

func (c *Observed) removal(ctx context.Context, r plan.Request) (plan.Removal, error) {
	r.Goal = plan.GoalRemove
	err := c.request(r)
	if found, fits := c.world.StateToRemoveBy(); err == nil && fits && !c.world.Record.Exists() {
		err = c.useHostsState(ctx, found)
	}
	if err != nil {
		return plan.Removal{}, err
	}
	return c.world.Removal()
}
