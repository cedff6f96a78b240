package cluster

import (
	"context"
	"slices"

	"rke/internal/plan"
	"rke/internal/report"
)

// Remove takes the cluster off its hosts, and reports whether the operator let it. ask may be nil.
func (c *Observed) Remove(ctx context.Context, r plan.Request, ask Question) (bool, error) {
	agreed, err := c.removal(ctx, r)
	if err != nil {
		return false, err
	}
	c.warn("[remove] ", c.world.RemovalWarnings(agreed))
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
	err = c.run(ctx, nil)
	if lost := c.fleet.CheckLease(); err != nil && lost != nil {
		err = plan.Problems{lost.Error(), "The state file is kept. Run `rke remove` again to finish"}
	}
	return true, err
}

// PlanRemove is the dry run of Remove.
func (c *Observed) PlanRemove(ctx context.Context, r plan.Request) (*report.Plan, error) {
	removal, err := c.removal(ctx, r)
	if err != nil {
		return nil, err
	}
	p := report.NewPlan("remove")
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
