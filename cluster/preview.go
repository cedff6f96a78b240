package cluster

import (
	"context"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/run"
)

// preview begins a run that has something to change with its summary, and ends it there if it would be refused on
// the way. With --step-through it is done once, for all the versions.
func (c *Observed) preview(ctx context.Context, stepThrough bool) error {
	inUse := func(h *plan.Host) bool { return h.Seen() && !h.Blank() }
	if c.previewed || !plan.Live(c.world.Record) && !slices.ContainsFunc(c.world.Hosts, inUse) {
		return nil // a new cluster on blank hosts has nothing to lose
	}
	c.previewed = true
	// The reviewed plan is asked at the end, so that one refusal names all that it lacks.
	w, reviewed := c.world.Copy(), c.world.Request.Reviewed
	w.Request.Reviewed = nil
	finished, refusal := run.Preview(ctx, w)
	if finished && stepThrough {
		finished, refusal = previewLaterVersions(ctx, w, *c.file)
	}
	if refusal != nil {
		return refusal
	}
	effects := w.Journal.Effects()
	for _, line := range plan.Outlook(effects) {
		c.Log.Info("[summary] " + line)
	}
	if !finished {
		c.Log.Warn("[summary] That is as far as the run can be foreseen; `rke plan` says why")
	}
	if reviewed != nil {
		return reviewed.Check(effects)
	}
	return nil
}

func previewLaterVersions(ctx context.Context, w *plan.World, file config.Cluster) (finished bool, refusal error) {
	if err := w.Resolve(file); err != nil {
		return false, err
	}
	path, err := w.VersionPath()
	if err != nil {
		return false, err
	}
	for _, v := range path {
		file.KubernetesVersion = v.String()
		if err := w.Resolve(file); err != nil {
			return false, err
		}
		if finished, refusal = run.Preview(ctx, w); !finished {
			return false, refusal
		}
	}
	return true, nil
}

// readHelm reads the releases if the version is to change, now or in a later step of --step-through.
func (c *Observed) readHelm(ctx context.Context) {
	w := c.world
	if w.UpgradeAhead() || c.heldVersion != "" {
		c.observer.Helm(ctx)
	}
	if !w.UpgradeAhead() {
		w.Helm.Problem = "" // this step may mend that, and the next asks again
	}
}
