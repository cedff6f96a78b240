package run

import (
	"context"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// Preview is the dry run that a real one begins with. It asks nothing of the cluster, so the add-ons stay as they
// were last seen. Give it a copy of the world, whose Journal then has the steps.
//
// It returns the refusal that the run would end in, if that is sure. One that follows a wait that was predicted to
// fail is not: the real wait may end well.
func Preview(ctx context.Context, w *plan.World) (finished bool, refusal error) {
	haveAddons := func(context.Context, plan.Step) error {
		if w.API.Addons == nil {
			w.API.Addons = map[string]machine.Addon{}
		}
		return nil
	}
	const mostBatches = 10
	w.MinBatch = len(w.Hosts) / mostBatches
	if Loop(ctx, w, &Predictor{World: w, After: haveAddons}) == nil {
		return true, nil
	}
	if slices.ContainsFunc(w.Run.Failures(), func(f plan.Failure) bool { return !f.Step.Optional() }) {
		return false, nil
	}
	return false, w.Refused()
}
