package cluster

import (
	"context"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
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

// Status changes nothing. Observe comes first.
func (s *Session) Status(ctx context.Context) Status {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	w := s.world
	addonsErr, apiErr := s.insistOnAPI(ctx)
	status := Status{Health: w.Health()}
	switch {
	case !w.API.Known && apiErr == nil:
		status.Fail("no API server is ready")
	case apiErr != nil:
		status.Fail("the Kubernetes API does not answer: %v", apiErr)
	case addonsErr != nil:
		status.Fail("the add-ons cannot be checked: %v", addonsErr)
	default:
		s.judgeRKE1Addons(ctx, &status.Health)
	}
	if !w.Config.ExternalEtcd() {
		if taken := s.judgeSnapshots(ctx, &status.Health); !taken.IsZero() {
			age := max(int64(time.Since(taken).Seconds()), 0)
			status.LastSnapshot = &SnapshotAge{taken.UTC().Truncate(time.Second), age}
		}
	}
	if !w.Record.FromRKE1 {
		status.Warnings = append(status.Warnings, s.hostNotices()...)
	}
	status.Warnings = append(status.Warnings, s.keyNotices()...)
	return status
}

// insistOnAPI finds out why observing learnt nothing of a ready API, and gets the Nodes if it can.
func (s *Session) insistOnAPI(ctx context.Context) (addonsErr, apiErr error) {
	w := s.world
	if w.API.Known || len(w.APIHosts()) == 0 {
		return nil, nil
	}
	apply, addonsErr := s.readAPI()(ctx)
	if apply(); addonsErr == nil {
		return nil, nil
	}
	var nodes map[string]machine.Node
	if nodes, apiErr = s.access.kube.Nodes(ctx); apiErr == nil {
		w.API = plan.API{Known: true, Nodes: nodes}
	}
	return addonsErr, apiErr
}

// judgeRKE1Addons covers the add-ons that run as RKE1 installed them, of which we render no objects.
func (s *Session) judgeRKE1Addons(ctx context.Context, health *plan.Health) {
	w := s.world
	workloads := map[string][]string{
		"network": {"canal", "calico-node", "calico-kube-controllers", "kube-flannel", "weave-net"},
		"dns":     {"coredns", "kube-dns"}, "nodelocal": {"node-local-dns"}, "metrics": {"metrics-server"}, "ingress": {"nginx-ingress-controller"},
	}
	var problems map[string]string
	for _, addon := range s.addons {
		if !w.Record.FromRKE1 && !addon.Kept {
			continue
		}
		if problems == nil {
			var err error
			if problems, err = s.access.kube.WorkloadProblems(ctx, "kube-system", "ingress-nginx"); err != nil {
				health.Fail("RKE1's add-ons cannot be checked: %v", err)
				return
			}
		}
		problem, runs := "", false
		for _, name := range workloads[addon.Name] {
			if p, ok := problems[name]; ok && problem == "" {
				problem, runs = p, true
			}
		}
		if runs {
			health.AddAddon(addon.Name, problem)
		}
	}
}
