package report

import (
	"context"
	"slices"

	"rke/internal/client/addons"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/templates"
)

// MarkNewRKE has the plan mark the changes that this rke brings by itself. It must see the world before any prediction.
func (r *Reporter) MarkNewRKE(ctx context.Context, p *Plan) {
	var err error
	if p.newRKE, err = r.newRKE(ctx); err != nil {
		p.Warnings = append(p.Warnings, "A new rke's changes to add-ons are not marked: "+err.Error())
	}
}

func (r *Reporter) newRKE(ctx context.Context) (plan.NewRKE, error) {
	w := r.World
	if !w.MadeByAnotherRKE() || w.ChangeUnderWay() {
		return plan.NewRKE{}, nil
	}
	unedited, bare := w.Unedited(), w.WithoutSecrets()
	found := w.NewRKE(unedited, bare)
	if !w.API.Known {
		return found, nil
	}
	plain, err := r.comparableAddons(ctx, unedited, bare)
	if err != nil {
		return found, err
	}
	wanted, err := r.Observer.Addons(ctx)
	if err != nil {
		return found, err
	}
	for _, addon := range wanted {
		if len(addon.Overrides) > 0 { // the state does not say what the user's add-ons were
			plain = slices.DeleteFunc(plain, func(a templates.Addon) bool { return a.Name == addon.Name })
		}
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	states, err := r.Fleet.Clients().Addons.Observe(ctx, plain)
	for name, state := range states {
		found.Addons[name] = len(state.Changed) > 0
	}
	return found, err
}

// comparableAddons renders, for the unedited file, the built-in add-ons that hold no secret.
func (r *Reporter) comparableAddons(ctx context.Context, unedited, bare *plan.World) ([]templates.Addon, error) {
	var rendered [][]templates.Addon
	for _, w := range []*plan.World{unedited, bare, r.World} {
		file := *w.Config
		file.Addons, file.AddonsInclude = "", nil
		builtIn, err := addons.Load(ctx, &file, w.AddonFacts(), nil)
		if err != nil {
			return nil, err
		}
		rendered = append(rendered, builtIn)
	}
	plain := rendered[0]
	for i, addon := range slices.Backward(rendered[2]) {
		if addon.User || templates.Digest(addon.Objects) != templates.Digest(rendered[1][i].Objects) {
			plain = slices.Delete(plain, i, i+1)
		}
	}
	return plain, nil
}
