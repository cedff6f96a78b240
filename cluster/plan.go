package cluster

import (
	"context"

	"rke/internal/plan"
	"rke/internal/report"
)

// Plan is the dry run of Up.
func (c *Observed) Plan(ctx context.Context, o UpOptions) (*report.Plan, error) {
	p := report.NewPlan("up")
	o.Adopt = true
	if err := c.request(o.Request); err != nil {
		return p, err
	}
	c.Reports.MarkNewRKE(ctx, p)
	if err := c.world.Ownership(); err != nil {
		return p, p.EndWith(plan.Problems{err.Error()})
	}
	return p, p.EndWith(c.planUp(ctx, p, o))
}

func (c *Observed) planUp(ctx context.Context, p *report.Plan, o UpOptions) error {
	w := c.world
	c.observer.CompareAddons()
	live, stateFileLags := w.API.Known, w.StateFileLags
	err := c.eachVersion(ctx, o.StepThrough, func() error { return c.planVersion(ctx, p, o, live) })
	if stateFileLags {
		p.AddLocal(c.Paths.State, "a host has a newer state")
	}
	if _, due := c.files.Kubeconfig(); due && w.Record.Exists() {
		p.AddLocal(c.Paths.Kubeconfig, "it is missing or out of date")
	}
	p.Warnings = append(p.Warnings, report.Notices(w)...)
	return err
}

func (c *Observed) planVersion(ctx context.Context, p *report.Plan, o UpOptions, live bool) error {
	if _, err := c.observer.Addons(ctx); err != nil {
		return err
	}
	var faults error
	if len(p.Changes) == 0 {
		if faults = c.Reports.Faults(o.Preflight); c.Reports.MissesNewHost() {
			return faults
		}
	}
	// What `up` would say before it begins.
	if c.world.Refused() == nil {
		p.Warnings = append(p.Warnings, c.Reports.Warnings(ctx)...)
		takeover, err := c.rke1.Report(ctx)
		if err != nil {
			return plan.Problems{err.Error()}
		}
		if p.Takeover = append(p.Takeover, takeover.Consequences...); len(takeover.Blockers) > 0 {
			return plan.Problems(takeover.Blockers)
		}
	}
	return c.predict(ctx, p, live, faults)
}
