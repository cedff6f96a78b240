package addons

import (
	"context"
	"maps"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/templates"
)

// Health says which built-in add-ons are kept or not ready. It reads no file and no URL: one whose manifest
// would have to be fetched is judged by the workloads in its inventory.
func (c *Client) Health(ctx context.Context, file *config.Cluster, facts Facts) (map[string]machine.Addon, error) {
	pins := templates.Pins(file, facts)
	facts.Keep = maps.Collect(maps.All(facts.Keep))
	for _, pin := range pins {
		facts.Keep[pin.Addon] = true
	}
	rendered, err := templates.Render(templates.Input{Cluster: file, Facts: facts})
	if err != nil {
		return nil, err
	}
	states, err := c.Observe(ctx, rendered)
	if err != nil {
		return nil, err
	}
	for _, pin := range slices.CompactFunc(pins, func(a, b templates.Pin) bool { return a.Addon == b.Addon }) {
		if states[pin.Addon], err = c.healthByInventory(ctx, pin.Addon); err != nil {
			return nil, err
		}
	}
	return states, nil
}

func (c *Client) healthByInventory(ctx context.Context, name string) (state machine.Addon, err error) {
	recorded, found, err := c.readInventory(ctx, templates.Addon{Name: name})
	if !found {
		return machine.Addon{NotReady: "it has not been installed"}, err
	}
	for _, r := range recorded.refs {
		if !r.isWorkload() || state.NotReady != "" {
			continue
		}
		live, err := c.get(ctx, &r)
		if err == nil {
			state.NotReady, _, err = c.rolloutStatus(ctx, r, live)
		}
		if err != nil {
			return state, err
		}
	}
	return state, nil
}
