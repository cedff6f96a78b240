package cluster

import (
	"cmp"
	"context"

	"rke/internal/plan"
	"rke/internal/report"
)

// DeleteSnapshot deletes each copy that Backups.FindCopies has found.
func (c *Observed) DeleteSnapshot(ctx context.Context, d plan.Deletion) error {
	request := plan.Request{Goal: plan.GoalDeleteSnapshot, Deletion: d}
	if err := cmp.Or(c.request(request), c.world.Refused()); err != nil {
		return err
	}
	if err := c.lock(ctx, c.reload); err != nil {
		return err
	}
	return c.run(ctx, nil)
}

// PlanDeletion is the dry run of DeleteSnapshot.
func (c *Observed) PlanDeletion(ctx context.Context, d plan.Deletion) (*report.Plan, error) {
	if err := c.request(plan.Request{Goal: plan.GoalDeleteSnapshot, Deletion: d}); err != nil {
		return nil, err
	}
	p := report.NewPlan("snapshot-delete", c.world.ClusterRef())
	return p, p.EndWith(c.predict(ctx, p, false, nil))
}
