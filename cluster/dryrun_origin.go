package cluster

import (
	"context"
	"slices"

	"rke/internal/plan"
	"rke/templates"
)

// newRKE finds the changes that this rke brings by itself. It must see the world before any prediction.
func (s *Session) newRKE(ctx context.Context) (plan.NewRKE, error) {
	w := s.world
	if !w.MadeByAnotherRKE() || w.ChangeUnderWay() {
		return plan.NewRKE{}, nil
	}
	unedited, bare := w.Unedited(), w.WithoutSecrets()
	found := w.NewRKE(unedited, bare)
	if !w.API.Known {
		return found, nil
	}
	addons, err := s.comparableAddons(ctx, unedited, bare)
	if err != nil {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	states, err := s.access.addons.Observe(ctx, addons)
	for name, state := range states {
		found.Addons[name] = len(state.Changed) > 0
	}
	return found, err
}

// comparableAddons renders, for the unedited file, the built-in add-ons that hold no secret.
func (s *Session) comparableAddons(ctx context.Context, unedited, bare *plan.World) ([]templates.Addon, error) {
	var rendered [][]templates.Addon
	for _, w := range []*plan.World{unedited, bare, s.world} {
		world, file := *w, *w.Config
		world.Config, file.Addons, file.AddonsInclude = &file, "", nil
		other := Session{world: &world}
		if err := other.loadAddons(ctx); err != nil {
			return nil, err
		}
		rendered = append(rendered, other.addons)
	}
	addons := rendered[0]
	for i, addon := range slices.Backward(rendered[2]) {
		if addon.User || templates.Digest(addon.Objects) != templates.Digest(rendered[1][i].Objects) {
			addons = slices.Delete(addons, i, i+1)
		}
	}
	return addons, nil
}
