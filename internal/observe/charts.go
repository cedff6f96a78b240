package observe

import (
	"context"
	"errors"
	"slices"
	"sync"

	"rke/internal/client/charts"
	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/parallel"
)

// Chart is the entry of cluster.yml for a release. Addons must have been called.
func (o *Observer) Chart(id string) *charts.Chart {
	for _, chart := range o.charts {
		if chart.ID() == id {
			return chart
		}
	}
	return nil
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

// readReleases goes on without the dropped ones: one Secret that cannot be decrypted must not stop a repair.
func readReleases(ctx context.Context, c *fleet.Clients, listed []*charts.Chart, api *plan.API) error {
	var dropped []machine.Release
	var unknown error
	var searching sync.WaitGroup
	searching.Go(func() { dropped, unknown = c.Charts.Dropped(ctx, listed) })
	found, err := c.Charts.Observe(ctx, listed)
	searching.Wait()
	if api.Releases, api.DroppedUnknown = append(found, dropped...), ""; unknown != nil {
		api.DroppedUnknown = "charts that were taken out of cluster.yml could not be looked for: " + unknown.Error()
	}
	return err
}
