package observe

import (
	"context"

	"rke/internal/fleet"
	"rke/internal/pure/machine"
)

// PredictAddons is a dry run's reading of the add-ons as they will be wanted. With live it compares them with the
// cluster. Otherwise all objects are missing from a new cluster, and none from another.
func (o *Observer) PredictAddons(ctx context.Context, live, isNew bool) error {
	o.ForgetAddons()
	wanted, err := o.Addons(ctx)
	if err != nil {
		return err
	}
	if live {
		ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
		defer cancel()
		o.World.API.Addons, err = o.Fleet.Clients().Addons.Observe(ctx, wanted)
		if err == nil {
			err = readReleases(ctx, o.Fleet.Clients(), o.charts, &o.World.API)
		}
		return err
	}
	o.World.API.Releases = nil
	for _, chart := range o.charts {
		release := machine.Release{ID: chart.ID(), Installed: !isNew}
		if isNew {
			release.Change = chart.Absent()
		}
		o.World.API.Releases = append(o.World.API.Releases, release)
	}
	o.World.API.Addons = map[string]machine.Addon{}
	for _, addon := range wanted {
		var state machine.Addon
		for _, object := range addon.Objects {
			if isNew {
				state.Missing = append(state.Missing, object.GetKind()+" "+object.GetName())
			}
		}
		o.World.API.Addons[addon.Name] = state
	}
	return nil
}
