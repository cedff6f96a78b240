package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"rke/internal/apply"
	"rke/internal/plan"
	"rke/internal/pure/preflight"
	"rke/internal/report"
	"rke/internal/rke1"
	"rke/pki"
)

// UpOptions are what `up` is asked besides cluster.yml.
type UpOptions struct {
	plan.Request
	Preflight   preflight.Options
	StepThrough bool
	Ask         Question // may be nil
}

// Up makes the cluster match cluster.yml.
func (c *Observed) Up(ctx context.Context, o UpOptions) error {
	if err := cmp.Or(c.request(o.Request), c.world.Ownership()); err != nil {
		return err
	}
	c.observer.CompareAddons()
	err := c.eachVersion(ctx, o.StepThrough, func() error { return c.upToVersion(ctx, o) })
	// Also after a failure: the operator will want to look at the cluster.
	if local := refreshLocalFiles(c); local != nil {
		return errors.Join(err, local)
	}
	warn(c.Log, "", report.Notices(c.world))
	return err
}

func (c *Observed) upToVersion(ctx context.Context, o UpOptions) error {
	if _, err := c.observer.Addons(ctx); err != nil {
		return err
	}
	if c.HasLock() {
		c.observer.Services(ctx, true)
	}
	if c.Reports.MissesNewHost() {
		return c.Reports.Preflight(ctx, o.Preflight)
	}
	if err := c.observer.CheckCharts(ctx); err != nil {
		return err
	}
	if err := c.agreeToSwitch(ctx, o.Ask); err != nil {
		return err
	}
	if err := c.agreeToTakeover(ctx, o.Ask); err != nil {
		return err
	}
	if c.readHelm(ctx); !c.world.UpgradeAhead() || c.world.Refused() == nil {
		warn(c.Log, "", c.Reports.Warnings(ctx))
	}
	// A later step of --step-through has the lock already.
	if !c.HasLock() || !c.world.UpgradeAhead() {
		if err := c.run(ctx, nil); !errors.Is(err, apply.ErrNeedsLock) {
			return err
		}
	}
	if err := c.lock(ctx, c.reload); err != nil {
		return err
	}
	if err := c.preview(ctx, o.StepThrough); err != nil {
		return err
	}
	// Under the lock, or two runs would fight over the ports that it tests.
	if err := c.Reports.Preflight(ctx, o.Preflight); err != nil {
		return err
	}
	if err := c.Backups.CheckBucket(ctx); err != nil {
		return err
	}
	return c.run(ctx, nil)
}

// eachVersion calls do once, or with --step-through once for each minor on the way.
func (c *Observed) eachVersion(ctx context.Context, stepThrough bool, do func() error) error {
	if !stepThrough {
		return do()
	}
	path, err := c.world.VersionPath()
	if err != nil {
		return err
	} else if len(path) == 0 {
		return do()
	}
	// A step that would be refused is found before the first one is taken.
	for _, v := range path {
		c.heldVersion = v.String()
		if err = c.resolve(); err == nil {
			_, err = c.observer.Addons(ctx)
		}
		if err != nil {
			return fmt.Errorf("at %s: %w", v, err)
		}
	}
	for _, v := range path {
		c.Log.Infof("[reconcile] Bringing the cluster to %s", v)
		c.heldVersion = v.String()
		if err := c.resolve(); err != nil {
			return err
		}
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}

// agreeToTakeover shows the consequences, and goes on only with --adopt or the operator's yes.
func (c *Observed) agreeToTakeover(ctx context.Context, ask Question) error {
	w := c.world
	if !w.TakesOver() {
		return nil
	}
	takeover := c.describeTakeover(ctx)
	// Nobody is asked to agree to what would then be refused.
	asIfAgreed := *w
	asIfAgreed.Request.Adopt = true
	err := asIfAgreed.Refused()
	if err != nil {
		return err
	}
	for _, fact := range takeover.Facts {
		c.Log.Info("[takeover] " + fact)
	}
	warn(c.Log, "[takeover] ", takeover.Cautions)
	switch {
	case len(takeover.Blockers) > 0:
		return plan.Problems(takeover.Blockers)
	case !w.Record.FromRKE1 || w.Request.Adopt:
		return nil
	case ask != nil:
		w.Request.Adopt, err = ask(ctx, "RKE1 made this cluster. Take it over?")
	}
	if !w.Request.Adopt && ctx.Err() == nil {
		return plan.ErrNotAdopted
	}
	return err
}

// agreeToSwitch asks where --switch-ingress is needed. Without a yes, the run is refused.
func (c *Observed) agreeToSwitch(ctx context.Context, ask Question) (err error) {
	w := c.world
	if ask == nil || w.Request.SwitchIngress || len(w.Unhonoured()) == 0 {
		return nil
	}
	asIfAgreed := *w
	if asIfAgreed.Request.SwitchIngress = true; asIfAgreed.Refused() == nil {
		warn(c.Log, "[addons] Traefik will not honour ", w.Unhonoured())
		w.Request.SwitchIngress, err = ask(ctx, "Switch to Traefik all the same?")
	}
	return err
}

// describeTakeover asks an API that seemed down once more: no takeover begins without knowing the workloads.
func (c *Observed) describeTakeover(ctx context.Context) rke1.Report {
	if w := c.world; w.Record.FromRKE1 && !w.Needs.Read && len(w.HostsToConvert()) > 0 {
		c.observer.Needs()(ctx)()
	}
	return rke1.Describe(c.world)
}

// Rotate replaces certificates or the encryption key, and refuses to start a bigger change on the way.
func (c *Observed) Rotate(ctx context.Context, o UpOptions) error {
	if err := c.world.CheckRotation(o.Rotation); err != nil {
		return err
	}
	switch r, keys := o.Rotation, c.world.Record.Keys; {
	case r == nil || keys.Stage() != pki.Stable:
	case r.Finish && keys.Tokens.Stage() == pki.Stable:
		c.Log.Info("[certificates] No old CA is on record; making sure that no host trusts one")
	case r.CA:
		warn(c.Log, "", keys.RotationWarnings(c.world.ClusterTime()))
	}
	o.OnlyRotates = true
	o.Preflight.SkipPorts = true // no host joins, and no port is new
	return c.Up(ctx, o)
}

// PlanRotation is the dry run of Rotate. It does not look for the pods that would hold back --finish.
func (c *Observed) PlanRotation(ctx context.Context, o UpOptions) (*report.Plan, error) {
	if err := c.world.CheckRotation(o.Rotation); err != nil {
		return nil, err
	}
	o.OnlyRotates, o.Preflight.SkipPorts = true, true
	return c.Plan(ctx, o)
}
