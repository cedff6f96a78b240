package apply

import (
	"cmp"
	"context"
	"errors"
)

var errNoSuchChart = errors.New("the chart was not loaded")

// installChart has no deadline of its own: Helm gives one to each hook, and to the pods.
func installChart(c call) job {
	chart := c.Observer.Chart(c.Name)
	if chart == nil {
		return failed(errNoSuchChart)
	}
	timeout := cmp.Or(chart.Patience(), c.addonDeadline())
	return job{do: func(ctx context.Context) error { return c.clients.Charts.Install(ctx, chart, timeout) }}.
		thenRead(c.Observer.Release(chart))
}

func awaitChart(c call) job {
	chart := c.Observer.Chart(c.Name)
	if chart == nil {
		return failed(errNoSuchChart)
	}
	return job{
		do:      func(ctx context.Context) error { return c.clients.Charts.Await(ctx, chart) },
		timeout: cmp.Or(chart.Patience(), c.addonDeadline()),
	}.thenRead(c.Observer.Release(chart))
}

func uninstallChart(c call) job {
	timeout := c.addonDeadline()
	return job{
		do:   func(ctx context.Context) error { return c.clients.Charts.Uninstall(ctx, c.Name, timeout) },
		done: func() { c.World.API.ForgetRelease(c.Name) },
	}
}
