package report

import (
	"context"
	"strings"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/tools/retry"
)

// statusTimeout bounds each thing that Status asks beyond what was observed.
const statusTimeout = 15 * time.Second

// Status is the health of a cluster.
type Status struct {
	plan.Health
	// LastSnapshot is the newest restorable one of this lineage, or nil.
	LastSnapshot *SnapshotAge `json:"lastSnapshot"`
}

// SnapshotAge says when a snapshot was taken.
type SnapshotAge struct {
	Taken   time.Time `json:"taken"`
	Seconds int64     `json:"ageSeconds"`
}

// Status judges the cluster's health.
func (r *Reporter) Status(ctx context.Context) Status {
	w := r.World
	var addonsErr error
	apiErr := retry.Within(statusTimeout, r.insistOnAPI)(ctx)
	if w.API.Known {
		addonsErr = r.Observer.AddonHealth(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status := Status{Health: w.Health()}
	switch {
	case apiErr != nil:
		status.Fail("the Kubernetes API does not answer: %v", apiErr)
	case !w.API.Known:
		status.Fail("no API server is ready")
	case addonsErr != nil:
		status.Fail("the add-ons cannot be checked: %v", addonsErr)
	default:
		r.RKE1.JudgeAddons(ctx, &status.Health)
		r.judgePolicies(ctx, &status.Health)
	}
	if !w.Config.ExternalEtcd() {
		if taken := r.Backups.Judge(ctx, &status.Health); !taken.IsZero() {
			age := max(int64(time.Since(taken).Seconds()), 0)
			status.LastSnapshot = &SnapshotAge{taken.UTC().Truncate(time.Second), age}
		}
	}
	if !w.Record.FromRKE1 {
		status.Warnings = append(status.Warnings, hostNotices(w)...)
	}
	status.Warnings = append(status.Warnings, keyNotices(w)...)
	return status
}

// judgePolicies warns of rules that the API accepts and nothing enforces.
func (r *Reporter) judgePolicies(ctx context.Context, health *plan.Health) {
	if r.World.Config.Network.Plugin != config.PluginFlannel {
		return
	}
	names, more, err := r.Fleet.Clients().Kube.SomeNetworkPolicies(ctx)
	if more {
		names = append(names, "and more")
	}
	if err != nil {
		health.Warn("%v", err)
	} else if len(names) > 0 {
		health.Warn("plain flannel enforces no NetworkPolicy, so these keep nothing out: %s", strings.Join(names, ", "))
	}
}

// insistOnAPI asks a ready API once more if observing learnt nothing of it, and this time keeps the error.
func (r *Reporter) insistOnAPI(ctx context.Context) error {
	if r.World.API.Known || len(r.World.APIHosts()) == 0 {
		return nil
	}
	update, err := r.Observer.API(ctx)(ctx)
	update()
	return err
}
