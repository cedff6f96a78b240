package cluster

import (
	"cmp"
	"context"

	"github.com/sirupsen/logrus"

	"rke/internal/apply"
	"rke/internal/backup"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/record"
	"rke/internal/report"
	"rke/internal/run"
)

// Question puts a yes-or-no question to the operator.
type Question func(ctx context.Context, question string) (bool, error)

// request sets what is asked of the next run.
func (c *Observed) request(r plan.Request) error {
	notes, err := c.world.SetRequest(r)
	for _, note := range notes {
		c.Log.Info(note)
	}
	if r.CustomKeys != nil && !c.world.Record.Exists() {
		c.observer.ForgetAddons()
	}
	return err
}

// run takes the cluster to the request's goal. rescue is nil unless that is a recovery or a restore.
func (c *Observed) run(ctx context.Context, rescue *backup.Rescue) error {
	tools := apply.Tools{
		World: c.world, Fleet: c.fleet, Observer: c.observer, Files: c.files, Snapshots: c.Backups,
		Log: c.Log, Progress: c.Progress, WaitTimeout: c.WaitTimeout,
	}
	if rescue != nil {
		tools.Snapshots, tools.Rescue = rescue, rescue
	}
	executor := apply.NewExecutor(tools)
	defer executor.Close()
	ctx, cancel := c.fleet.WhileLocked(ctx)
	defer cancel()
	return run.Loop(ctx, c.world, executor)
}

// explainCutShort adds how things stand to the error of a run that was interrupted or lost its lock.
func explainCutShort(ctx context.Context, f *fleet.Fleet, err error, standing string) error {
	if cause := cmp.Or(f.CheckLease(), context.Cause(ctx)); err != nil && cause != nil {
		return plan.Conclude(cause.Error(), nil, standing)
	}
	return err
}

// predict is run with each step's predicted effect, after which the cluster must be observed anew.
// live says that the add-ons can be compared with the real cluster; faults stop it before its first change.
func (c *Observed) predict(ctx context.Context, p *report.Plan, live bool, faults error) error {
	w := c.world
	isNew := w.Record.Etcd.Stage != record.Formed && w.Record.Etcd.Restore == nil
	defer func() { p.Summary = w.Journal.Effects() }()
	return run.Loop(ctx, w, &run.Predictor{
		World: w, Faults: faults,
		Before: func(step plan.Step) { p.Add(w, step) },
		After: func(ctx context.Context, step plan.Step) error {
			if step.Kind == plan.ReadAPI {
				return c.observer.PredictAddons(ctx, live, isNew)
			}
			return nil
		},
	})
}

func warn(log *logrus.Logger, tag string, warnings []string) {
	for _, warning := range warnings {
		log.Warn(tag + warning)
	}
}
