package observe

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"rke/internal/client/addons"
	"rke/internal/client/charts"
	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/templates"
)

// CompareAddons has later readings of the API compare the add-ons with their manifests, which may have to be
// downloaded. Until then only the Nodes are read.
func (o *Observer) CompareAddons() {
	if !o.comparesAddons {
		o.comparesAddons, o.World.API.Known = true, false
	}
}

// Addons renders the add-ons and reads the charts' values, with the user's files and URLs, unless that is done.
func (o *Observer) Addons(ctx context.Context) (_ []templates.Addon, err error) {
	if o.charts == nil {
		all, err := charts.Load(o.World.Config, o.Fleet.Downloads())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.World.Paths.Config, err)
		}
		o.charts = all
	}
	if o.addons == nil {
		o.addons, err = addons.Load(ctx, o.World.Config, o.World.AddonFacts(), o.Fleet.Downloads())
	}
	return o.addons, err
}

// ForgetAddons has them rendered again, since what they depend on has changed.
func (o *Observer) ForgetAddons() { o.addons = nil }

// API reads the Nodes and the add-ons. Its update is never nil.
func (o *Observer) API(ctx context.Context) func(context.Context) (Update, error) {
	var wanted []templates.Addon
	var loadErr error
	if o.comparesAddons {
		wanted, loadErr = o.Addons(ctx)
	}
	clients, w, file := o.Fleet.Clients(), o.World, o.World.Config
	weighed, listed := w.NodesToWeigh(), o.charts
	return func(ctx context.Context) (Update, error) {
		if loadErr != nil {
			return func() {}, loadErr
		}
		api, err := readAPI(ctx, clients, file, wanted, listed, weighed)
		if err != nil {
			return func() {}, err
		}
		return func() {
			if o.addons != nil {
				o.addons, _ = templates.ScaleDNS(o.addons, file, plan.WorkerCores(file, api.Nodes))
			}
			w.API = plan.API{
				Known: true, Addons: api.Addons, Leftovers: api.Leftovers, Delegated: api.Delegated,
				Releases: api.Releases, DroppedUnknown: api.DroppedUnknown,
				WasReady: w.API.WasReady, FlannelUsesNodeIP: api.FlannelUsesNodeIP,
			}
			for _, n := range api.Nodes {
				w.API.SetNode(n)
			}
			w.SetRequests(api.Requests)
		}, nil
	}
}

func readAPI(
	ctx context.Context, c *fleet.Clients, file *config.Cluster, wanted []templates.Addon, listed []*charts.Chart,
	weighed []string,
) (plan.API, error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	var api plan.API
	group, together := errgroup.WithContext(ctx)
	group.Go(func() (err error) { api.Nodes, err = c.Kube.Nodes(together); return err })
	group.Go(func() (err error) { api.FlannelUsesNodeIP, err = c.Kube.FlannelUsesNodeIP(together); return err })
	group.Go(func() (err error) { api.Delegated, err = c.Kube.DelegatedTrust(together); return err })
	group.Go(func() error {
		// Without them no limit is tightened, which is no reason to stop a repair.
		if requests, err := c.Kube.Requests(together, weighed); err == nil {
			api.Requests = requests
		}
		return nil
	})
	if wanted == nil {
		err := group.Wait()
		return api, err
	}
	group.Go(func() (err error) { api.Addons, err = c.Addons.Observe(together, wanted); return err })
	group.Go(func() error { return readReleases(together, c, listed, &api) })
	group.Go(func() (err error) { api.Leftovers, err = c.Addons.RKE1Leftovers(together); return err })
	err := group.Wait()
	// How many replicas of DNS are wanted is known only now.
	if scaled, changed := templates.ScaleDNS(wanted, file, plan.WorkerCores(file, api.Nodes)); err == nil && changed {
		api.Addons, err = c.Addons.Observe(ctx, scaled)
	}
	return api, err
}

// AddonHealth reads whether the built-in add-ons and the charts work. It downloads nothing.
func (o *Observer) AddonHealth(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	w, clients := o.World, o.Fleet.Clients()
	if w.API.Addons, err = clients.Addons.Health(ctx, w.Config, w.AddonFacts()); err == nil {
		w.API.Releases, err = clients.Charts.Health(ctx, w.Config.Charts)
	}
	return err
}

// Node keeps the old view if the API does not answer; the step is then planned again.
func (o *Observer) Node(name string) Reading {
	clients := o.Fleet.Clients()
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
		defer cancel()
		n, exists, err := clients.Kube.Node(ctx, name)
		return func() {
			if exists {
				o.World.API.SetNode(n)
			} else if err == nil {
				delete(o.World.API.Nodes, name)
			}
		}
	}
}

// Room reads again what decides whether the node's limits may tighten, if any would.
func (o *Observer) Room(h *plan.Host, name string) []Reading {
	if !h.Want.Limits.Tighten {
		return nil
	}
	clients := o.Fleet.Clients()
	disk := o.Disk(h, func(disk machine.Disk) { h.Disk.Usage, h.Disk.System.Store = disk.Usage, disk.System.Store })
	return []Reading{disk, func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
		defer cancel()
		requests, err := clients.Kube.Requests(ctx, []string{name})
		return func() {
			if delete(o.World.API.Requests, name); err == nil {
				o.World.SetRequests(requests)
			} else {
				o.World.Render(h)
			}
		}
	}}
}

// DelegatedTrust reads which CAs the API servers have published.
func (o *Observer) DelegatedTrust() Reading {
	clients := o.Fleet.Clients()
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
		defer cancel()
		published, err := clients.Kube.DelegatedTrust(ctx)
		return func() {
			if err == nil {
				o.World.API.Delegated = published
			}
		}
	}
}

// Addon compares one add-on with the cluster.
func (o *Observer) Addon(addon templates.Addon) Reading {
	clients, name := o.Fleet.Clients(), addon.Name
	return func(ctx context.Context) Update {
		ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
		defer cancel()
		states, err := clients.Addons.Observe(ctx, []templates.Addon{addon})
		return func() {
			if err == nil {
				o.World.API.Addons[name] = states[name]
			}
		}
	}
}

// Occupancy reads what the drains that are ahead would meet, and the Needs where those matter.
func (o *Observer) Occupancy() Reading {
	nodes, clients, wanted := o.World.NodesToEmpty(), o.Fleet.Clients(), o.comparesAddons
	maintains := o.World.Request.Goal == plan.GoalMaintain
	needs := func(context.Context) Update { return func() { o.World.Needs = plan.Needs{} } }
	if wanted && o.World.AsksForNeeds() {
		needs = o.Needs()
	}
	return func(ctx context.Context) Update {
		var found plan.Occupancy
		if len(nodes) > 0 && (wanted || maintains) {
			ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
			defer cancel()
			found.Err = kube.RetryTransient(ctx, func(ctx context.Context) (err error) {
				found.Nodes, err = clients.Kube.Occupants(ctx, nodes)
				return err
			})
		}
		updateNeeds := needs(ctx)
		return func() {
			o.World.Occupancy = found
			updateNeeds()
		}
	}
}
