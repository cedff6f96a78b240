package cluster

import (
	"cmp"
	"context"

	"rke/internal/plan"
	"rke/internal/report"
)

// Defragment gives each etcd member's free space back, and clears a space alarm.
func (c *Observed) Defragment(ctx context.Context) error {
	if err := cmp.Or(c.request(plan.Request{Goal: plan.GoalDefragment}), c.world.Ownership()); err != nil {
		return err
	}
	if err := c.lock(ctx, c.reload); err != nil {
		return err
	}
	return c.run(ctx, nil)
}

// PlanDefragment is the dry run of Defragment.
func (c *Observed) PlanDefragment(ctx context.Context) (*report.Plan, error) {
	if err := c.request(plan.Request{Goal: plan.GoalDefragment}); err != nil {
		return nil, err
	}
	p := report.NewPlan("defrag", c.world.ClusterRef())
	return p, p.EndWith(c.predict(ctx, p, false, nil))
}
