package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"rke/internal/plan"
	"rke/internal/report"
)

// Maintain takes the hosts in turn. It returns how many of them this run had left to take.
func (c *Observed) Maintain(ctx context.Context, task plan.Task) (int, error) {
	if err := cmp.Or(c.request(plan.Request{Goal: plan.GoalMaintain, Task: task}), c.world.Ownership()); err != nil {
		return 0, err
	}
	if err := c.lock(ctx, c.reload); err != nil {
		return 0, err
	}
	notes, err := c.chooseHosts(ctx)
	if err != nil {
		return 0, err
	}
	warn(c.Log, "[maintain] ", notes)
	hosts := len(c.world.HostsOfRound())
	return hosts, c.run(ctx, nil)
}

// PlanMaintenance is the dry run of Maintain.
func (c *Observed) PlanMaintenance(ctx context.Context, task plan.Task) (*report.Plan, error) {
	p := report.NewPlan("maintain", c.world.ClusterRef())
	err := c.request(plan.Request{Goal: plan.GoalMaintain, Task: task})
	notes, askErr := c.chooseHosts(ctx)
	if err = cmp.Or(err, askErr); err != nil {
		return nil, err
	}
	p.Warnings = append(p.Warnings, notes...)
	return p, p.EndWith(c.predict(ctx, p, false, nil))
}

// chooseHosts reads what decides on a round, and says which hosts it passes over.
func (c *Observed) chooseHosts(ctx context.Context) (notes []string, err error) {
	w := c.world
	if round := w.Round(); round != nil {
		notes = append(notes, fmt.Sprintf("Going on with the round of %s, which has done %d host(s)",
			round.Began.Format(time.RFC3339), round.Done))
	} else if w.Request.Task.IfRequired {
		err = c.observer.Reboots(ctx)
		asks := func(h *plan.Host) bool { return h.Frozen || !h.Usable() || w.AsksForReboot[h.Node.Address] }
		if skipped := slices.DeleteFunc(w.Wanted(plan.AnyNode), asks); len(skipped) > 0 {
			notes = append(notes, "Nothing is done to these, which ask for no reboot: "+plan.Names(skipped))
		}
	}
	c.observer.Occupancy()(ctx)()
	return notes, err
}
