package cluster

import (
	"cmp"
	"context"

	"rke/internal/report"
)

// RecoverOptions are what `recover` is asked besides cluster.yml. Ask is shown what will be done.
type RecoverOptions struct {
	UpOptions
	// AcceptLostWrites goes on with what a running survivor has applied, if its log cannot be replayed.
	AcceptLostWrites bool
}

// Recover rebuilds etcd from the survivor with the newest data, by way of a snapshot.
func (c *Observed) Recover(ctx context.Context, o RecoverOptions) error {
	agreed := true
	err := c.withRescue(o.UpOptions, func(r rescue) error {
		survivors, err := r.survivors(ctx)
		if err != nil {
			return err
		} else if len(survivors) == 0 {
			return r.resume(ctx)
		}
		if agreed, err = o.Ask(ctx, c.world.RecoveryIntent(survivors)); !agreed {
			return err
		}
		if err := c.lockAsSeen(ctx); err != nil {
			return err
		}
		r.data.AcceptLostWrites = o.AcceptLostWrites
		if err := c.run(ctx, r.data); err != nil {
			return explainCutShort(ctx, c.fleet, err, "The recovery was not begun")
		}
		return r.commit(ctx)
	})
	if err != nil || !agreed {
		return err
	}
	return c.finishRestore(ctx, o.UpOptions)
}

// PlanRecover is the dry run of Recover. It reads no survivor's data.
func (c *Observed) PlanRecover(ctx context.Context, o UpOptions) (*report.Plan, error) {
	p := report.NewPlan("recover", c.world.ClusterRef())
	return p, c.withRescue(o, func(r rescue) error {
		survivors, err := r.survivors(ctx)
		if err != nil {
			return err
		} else if len(survivors) == 0 {
			return p.EndWith(r.predictFinish(ctx, p))
		}
		if err := cmp.Or(c.predict(ctx, p, false, nil), r.data.PredictRecovery()); err != nil {
			return p.EndWith(err)
		}
		return p.EndWith(r.predict(ctx, p))
	})
}
