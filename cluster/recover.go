package cluster

import (
	"bytes"
	"cmp"
	"context"

	"rke/internal/backup"
	"rke/internal/plan"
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
	err := c.withRescue(o.Request, func(rescue *backup.Rescue) error {
		survivors, err := c.survivors(ctx)
		if err != nil {
			return err
		} else if len(survivors) == 0 {
			return c.resumeRestore(ctx)
		}
		if agreed, err = o.Ask(ctx, c.world.RecoveryIntent(survivors)); !agreed {
			return err
		}
		if err := c.lockAsSeen(ctx); err != nil {
			return err
		}
		rescue.AcceptLostWrites = o.AcceptLostWrites
		if err := c.run(ctx, rescue); err != nil {
			return err
		}
		return c.commitRestore(ctx, rescue, o.UpOptions)
	})
	if err != nil || !agreed {
		return err
	}
	return c.finishRestore(ctx, o.UpOptions)
}

// PlanRecover is the dry run of Recover. It reads no survivor's data.
func (c *Observed) PlanRecover(ctx context.Context, o UpOptions) (*report.Plan, error) {
	p := report.NewPlan("recover")
	return p, c.withRescue(o.Request, func(rescue *backup.Rescue) error {
		survivors, err := c.survivors(ctx)
		if err != nil {
			return err
		} else if len(survivors) == 0 {
			return p.EndWith(c.planFinish(ctx, p, o))
		}
		if err := cmp.Or(c.predict(ctx, p, false, nil), rescue.PredictRecovery()); err != nil {
			return p.EndWith(err)
		}
		return p.EndWith(c.planRestore(ctx, p, rescue, o))
	})
}

// survivors passes the gates. It returns no host if a restore that was cut short only has to be finished.
func (c *Observed) survivors(ctx context.Context) ([]*plan.Host, error) {
	w := c.world
	if err := c.recallRecord(ctx, ""); err != nil {
		return nil, err
	}
	if err := c.RequireState(); err != nil {
		return nil, err
	}
	if w.ResumesRestore() {
		return nil, w.RestoreOwnership(w.Record)
	}
	return w.SurvivorsToCopy()
}

func (c *Observed) resumeRestore(ctx context.Context) error {
	c.Log.Infof("[etcd] Resuming the restore of [%s]", c.world.Record.Etcd.Restore.Name)
	if err := c.lockAsSeen(ctx); err != nil || bytes.Equal(c.stateAsFound, c.world.StateFile) {
		return err
	}
	if err := c.files.Keep(c.Paths.State, "before-restore"); err != nil {
		return err
	}
	return c.files.WriteState(c.world.StateFile)
}
