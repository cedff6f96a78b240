package cluster

import (
	"context"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/preflight"
	"rke/internal/report"
	"rke/internal/rke1"
)

// Plan is the dry run of Up.
func (c *Observed) Plan(ctx context.Context, o UpOptions) (*report.Plan, error) {
	p := report.NewPlan("up", c.world.ClusterRef())
	needsConsent := len(c.world.Unhonoured()) > 0 && !o.SwitchIngress
	if o.Adopt, o.SwitchIngress = true, true; needsConsent {
		p.Warnings = append(p.Warnings, "The switch to Traefik needs --switch-ingress, or this plan in --plan")
	}
	if err := c.request(o.Request); err != nil {
		return p, err
	}
	c.Reports.MarkNewRKE(ctx, p)
	p.AddSettings(c.world, c.fleet.Redact)
	if err := c.world.Ownership(); err != nil {
		return p, p.EndWith(plan.Problems{err.Error()})
	}
	return p, p.EndWith(upPlan{c: c, plan: p, preflight: o.Preflight}.predict(ctx, o.StepThrough))
}

// upPlan adds to a plan what Up would do.
type upPlan struct {
	c         *Observed
	plan      *report.Plan
	preflight preflight.Options
	// locked is set if Up would have the lock from the start, and so go on without preflight.
	locked bool
}

func (u upPlan) predict(ctx context.Context, stepThrough bool) error {
	c, p, w := u.c, u.plan, u.c.world
	if !w.API.Known && len(w.APIHosts()) > 0 && (w.Config.ExternalEtcd() || w.Etcd().Quorum()) {
		// A run would keep trying, and most failures are those of a failover that has just ended.
		update, err := c.observer.API(ctx)(ctx)
		if update(); err != nil {
			p.Warnings = append(p.Warnings, "The steps for Nodes, add-ons and charts are a guess: "+err.Error())
		}
	}
	live, stateFileLags := w.API.Known, w.StateFileLags
	err := c.eachVersion(ctx, stepThrough, func() error { return u.predictVersion(ctx, live) })
	if c.borrowsState {
		p.Warnings = append(p.Warnings, "There is no state file, so this goes by the hosts' copy. "+
			"`rke up` needs one: get it with `rke util get-state-file`")
	} else if stateFileLags {
		p.AddLocal(c.Paths.State, "a host has a newer state")
	}
	if _, due := c.files.Kubeconfig(); due && w.Record.Exists() && !c.borrowsState {
		p.AddLocal(c.Paths.Kubeconfig, "it is missing or out of date")
	}
	p.Warnings = append(p.Warnings, report.Notices(w)...)
	return err
}

func (u upPlan) predictVersion(ctx context.Context, live bool) error {
	c := u.c
	if _, err := c.observer.Addons(ctx); err != nil {
		return err
	}
	var faults error
	if len(u.plan.Changes) == 0 {
		c.readHelm(ctx)
		if c.Reports.MissesNewHost() {
			return c.Reports.Faults(u.preflight)
		}
		if err := c.observer.CheckCharts(ctx); err != nil {
			return err
		}
		if !u.locked {
			faults = c.Reports.Faults(u.preflight)
		}
	}
	var takeover rke1.Report
	if c.world.TakesOver() {
		takeover = c.describeTakeover(ctx)
		u.plan.Takeover = slices.Concat(u.plan.Takeover, takeover.Cautions, takeover.Facts)
	}
	if c.world.Refused() == nil {
		if u.plan.Warnings = append(u.plan.Warnings, c.Reports.Warnings(ctx)...); len(takeover.Blockers) > 0 {
			return plan.Problems(takeover.Blockers)
		}
	}
	return c.predict(ctx, u.plan, live, faults)
}
