package cluster

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"rke/internal/backup"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/record"
	"rke/internal/report"
)

// rescue has the stages that a restore, a recovery and their dry runs are made of.
type rescue struct {
	c       *Observed
	data    *backup.Rescue
	options UpOptions
}

// withRescue keeps of the request what a restore heeds. The data is at hand only until do returns.
func (c *Observed) withRescue(o UpOptions, do func(rescue) error) error {
	if err := c.request(plan.Request{
		Goal: plan.GoalRecover, Gone: c.gone,
		Adopt: o.Adopt, CleanHosts: o.CleanHosts, TakeHosts: o.TakeHosts, RecoverFrom: o.RecoverFrom,
	}); err != nil {
		return err
	}
	return backup.InTempDir(func(dir string) error {
		return do(rescue{c, &backup.Rescue{Store: c.Backups, Dir: dir, WaitTimeout: c.WaitTimeout}, o})
	})
}

// fetch gets the snapshot, and passes the gates that need it.
func (r rescue) fetch(ctx context.Context, source backup.Source) error {
	w := r.c.world
	if err := w.UnstoppableHosts(); err != nil {
		return err
	}
	if err := r.data.Fetch(ctx, source); err != nil {
		return err
	}
	snapshot := r.data.Record()
	if err := w.UntakenHosts(snapshot); err != nil {
		return err
	}
	if len(w.Request.TakeHosts) > 0 {
		if err := r.recallRecord(ctx, snapshot.ID()); err != nil {
			return err
		}
	}
	return w.RestoreGates(snapshot)
}

// survivors passes the gates of a recovery. It returns no host if an earlier restore only has to be finished.
func (r rescue) survivors(ctx context.Context) ([]*plan.Host, error) {
	w := r.c.world
	if err := r.recallRecord(ctx, ""); err != nil {
		return nil, err
	}
	if err := r.c.RequireState(); err != nil {
		return nil, err
	}
	if w.ResumesRestore() {
		return nil, w.RestoreOwnership(w.Record)
	}
	return w.SurvivorsToCopy()
}

// recallRecord stands in for a lost state file with the hosts' copy, if that is of this cluster, or
// of any if id is empty.
func (r rescue) recallRecord(ctx context.Context, id string) error {
	w := r.c.world
	if w.Record.Exists() {
		return nil
	}
	hostsState, found, err := w.OnlyState()
	if !found || id != "" && hostsState.ID() != id {
		return err
	}
	if err := r.c.useHostsState(ctx, hostsState); err != nil {
		return err
	}
	return w.UnstoppableHosts()
}

// begin has the hosts judged by the snapshot's record from here on. Nothing is saved yet.
func (r rescue) begin(ctx context.Context) error {
	c := r.c
	if w := c.world; w.Record.FromRKE1 && w.API.Known {
		c.observer.Needs()(ctx)()
		// An API that cannot tell is no reason to stop: it may be the reason to restore.
		if err := w.Needs.Err; err != nil {
			c.Log.Warnf("[takeover] Cannot tell whether the new kubelet can mount every volume: %v", err)
		} else if obstacles := w.TakeoverObstacles(); len(obstacles) > 0 {
			return plan.Problems(obstacles)
		}
		w.Needs = plan.Needs{}
	}
	r.data.RememberReplaced()
	if err := c.world.BeginRestore(*c.file, r.data.Record(), r.data.Description()); err != nil {
		return err
	}
	if err := c.resolveStrictly(); err != nil {
		return err
	}
	_, err := c.observer.Addons(ctx)
	return err
}

// commit does all that can fail without harm, and then saves the record that commits to the restore.
func (r rescue) commit(ctx context.Context) error {
	c := r.c
	if err := r.begin(ctx); err != nil {
		return err
	}
	if err := c.lockAsSeen(ctx); err != nil {
		return err
	}
	if err := c.world.Refused(); err != nil {
		return err
	}
	if err := c.Reports.Preflight(ctx, r.options.Preflight); err != nil {
		return err
	}
	err := c.run(ctx, r.data)
	if c.world.RestorePending() {
		return explainCutShort(ctx, c.fleet, err, "The restore was not begun")
	}
	// The state file commits to the restore, so finishRestore says what a late failure leaves to do.
	return nil
}

// resume takes the lock, and makes the state in use the local one.
func (r rescue) resume(ctx context.Context) error {
	c := r.c
	c.Log.Infof("[etcd] Resuming the restore of [%s]", c.world.Record.Etcd.Restore.Name)
	if err := c.lockAsSeen(ctx); err != nil || bytes.Equal(c.stateAsFound, c.world.StateFile) {
		return err
	}
	if err := c.files.Keep(c.Paths.State, "before-restore"); err != nil {
		return err
	}
	return c.files.WriteState(c.world.StateFile)
}

// finishRestore is what a plain `rke up` does for a restore that was cut short.
func (c *Observed) finishRestore(ctx context.Context, o UpOptions) error {
	if err := c.resolveStrictly(); err != nil {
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
		return plan.Conclude(fleet.ErrLockLost.Error(), nil,
			"Do not repeat the restore, which would undo later writes: `rke up` finishes whatever is left")
	case c.world.Record.Etcd.Restore != nil:
		return plan.Conclude(strings.TrimSuffix(err.Error(), plan.UsualCure), nil,
			"The restore is not finished. Put this right, then run `rke up`")
	case strings.HasSuffix(err.Error(), plan.UsualCure):
		return plan.Conclude(strings.TrimSuffix(err.Error(), plan.UsualCure), nil,
			"The data is back. Do not repeat the restore, which would undo later writes: mend this and run `rke up`")
	}
	return err
}

// predict is the dry run of commit and finishRestore.
func (r rescue) predict(ctx context.Context, p *report.Plan) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	if err := r.c.predict(ctx, p, false, r.c.Reports.Faults(r.options.Preflight)); err != nil {
		return err
	}
	return r.predictFinish(ctx, p)
}

// predictFinish is the dry run of finishRestore.
func (r rescue) predictFinish(ctx context.Context, p *report.Plan) error {
	c := r.c
	if err := cmp.Or(c.resolveStrictly(), c.request(plan.Request{})); err != nil {
		return err
	}
	c.observer.CompareAddons()
	if c.world.Record.Etcd.Stage == record.Formed {
		c.observer.Services(ctx, false)
	}
	if !c.world.API.Known {
		p.Warnings = append(p.Warnings, "The steps on Nodes and add-ons depend on the restored data, and may differ")
	}
	return upPlan{c: c, plan: p, preflight: r.options.Preflight, locked: true}.predict(ctx, false)
}
