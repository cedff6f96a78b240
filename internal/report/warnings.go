package report

import (
	"context"
	"fmt"
	"slices"

	"rke/internal/fleet"
	"rke/internal/pure/config"
)

// Warnings are what an operator should know before `up` begins.
func (r *Reporter) Warnings(ctx context.Context) []string {
	return slices.Concat(r.World.HelmWarnings(), r.upgradeWarnings(ctx), r.volumeWarnings(ctx))
}

// upgradeWarnings says what in the cluster may not work on the wanted minor, if that is a new one.
// What cannot be checked is a warning too: none of this stops an upgrade.
func (r *Reporter) upgradeWarnings(ctx context.Context) []string {
	w := r.World
	wanted := w.Config.Version()
	recorded, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
	if err != nil || wanted.Minor <= recorded.Minor || r.Fleet.Clients() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	warnings, err := r.RKE1.KeptAddonWarnings(ctx)
	if err != nil {
		warnings = append(warnings, "a check could not be made: "+err.Error())
	}
	for i, warning := range warnings {
		warnings[i] = fmt.Sprintf("Before %s: %s", wanted, warning)
	}
	return warnings
}

// volumeWarnings name the data that stays behind on hosts that leave.
func (r *Reporter) volumeWarnings(ctx context.Context) (warnings []string) {
	w := r.World
	ctx, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	for _, h := range w.LeavingNodes() {
		volumes, err := r.Fleet.Clients().Kube.LocalVolumes(ctx, h.Name())
		if err != nil {
			return append(warnings,
				fmt.Sprintf("Cannot tell which local volumes stay behind on %s: %v", h.Label(), err))
		}
		for _, volume := range volumes {
			warnings = append(warnings, fmt.Sprintf("%s leaves with the local volume %s. "+
				"The data stays on its disk, and pods that need it cannot start elsewhere", h.Label(), volume))
		}
	}
	return warnings
}
