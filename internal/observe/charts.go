package observe

import (
	"context"
	"errors"
	"slices"

	"rke/internal/client/charts"
	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
)

// Chart is the entry of cluster.yml for a release. Addons must have been called.
func (o *Observer) Chart(id string) *charts.Chart {
	return o.charts[slices.IndexFunc(o.charts, func(c *charts.Chart) bool { return c.ID() == id })]
}

// Release compares one chart with the cluster.
func (o *Observer) Release(chart *charts.Chart) Reading {
	clients := o.Fleet.Clients()
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
		defer cancel()
		var release machine.Release
		err := kube.RetryTransient(ctx, func(ctx context.Context) (err error) {
			release, err = clients.Charts.ObserveOne(ctx, chart)
			return err
		})
		return func() {
			if err == nil {
				o.World.API.SetRelease(release)
			} else {
				o.World.API.Known = false
			}
		}
	}
}

// CheckCharts downloads the charts that are to be installed, so that a slip in one shows before the first change.
// While a cluster's API is down that is not known, and no chart's server may hold up the repair.
func (o *Observer) CheckCharts(ctx context.Context) error {
	w := o.World
	due := slices.DeleteFunc(slices.Clone(o.charts), func(c *charts.Chart) bool {
		changes := func(r machine.Release) bool { return r.ID == c.ID() && r.Change != "" }
		return plan.Live(w.Record) && !slices.ContainsFunc(w.API.Releases, changes)
	})
	version := w.Config.KubernetesVersion
	return errors.Join(parallel.All(due, func(c *charts.Chart) error { return c.Check(ctx, version) })...)
}
