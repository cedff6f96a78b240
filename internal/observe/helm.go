package observe

import (
	"context"

	"rke/internal/fleet"
	"rke/internal/plan"
)

// Helm reads the deployed releases, which only an upgrade needs to know.
func (o *Observer) Helm(ctx context.Context) {
	w, clients := o.World, o.Fleet.Clients()
	if clients == nil || len(w.APIHosts()) == 0 {
		w.Helm = plan.Helm{Problem: "no API server is ready"}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	releases, err := clients.Kube.HelmReleases(ctx)
	if w.Helm = (plan.Helm{Releases: releases}); err != nil {
		w.Helm.Problem = err.Error()
	}
}
