package cluster

import (
	"context"

	"rke/internal/backup"
	"rke/internal/report"
)

// Restore verifies a snapshot, and only then replaces the cluster's data by it.
func (c *Observed) Restore(ctx context.Context, source backup.Source, o UpOptions) error {
	agreed, retiredCA := true, ""
	err := c.withRescue(o, func(r rescue) (err error) {
		if err := r.fetch(ctx, source); err != nil {
			return err
		}
		if retiredCA = c.world.RetiredCAWarning(r.data.Record()); retiredCA != "" {
			c.Log.Warn(retiredCA)
		}
		if question := c.world.RestoreQuestion(source.Name); o.Ask != nil && question != "" {
			if agreed, err = o.Ask(ctx, question); !agreed {
				return err
			}
		}
		return r.commit(ctx)
	})
	if err != nil || !agreed {
		return err
	}
	if err = c.finishRestore(ctx, o); retiredCA != "" {
		c.Log.Warn(retiredCA) // the first has scrolled away by now
	}
	return err
}

// PlanRestore is the dry run of Restore. It does fetch and verify the snapshot.
func (c *Observed) PlanRestore(ctx context.Context, source backup.Source, o UpOptions) (*report.Plan, error) {
	p := report.NewPlan("snapshot-restore", c.world.ClusterRef())
	return p, c.withRescue(o, func(r rescue) error {
		if err := r.fetch(ctx, source); err != nil {
			return err
		}
		if warning := c.world.RetiredCAWarning(r.data.Record()); warning != "" {
			p.Warnings = append(p.Warnings, warning)
		}
		return p.EndWith(r.predict(ctx, p))
	})
}
