package cluster

import (
	"context"
	"strings"
	"time"

	"rke/internal/client/addons"
	"rke/internal/client/kube"
	"rke/internal/plan"
)

func (s *Session) prepareKube(step plan.Step) job {
	a, h := s.access, s.world.Host(step.Host)
	var j job
	timeout := stepTimeout
	switch step.Kind {
	case plan.SyncNode:
		meta := h.Want.Meta
		j.do = func(ctx context.Context) error { return a.kube.SyncNode(ctx, step.Name, meta) }
	case plan.Drain:
		options := s.drainOptions(h)
		timeout += options.Timeout
		j.do = func(ctx context.Context) error { return a.kube.Drain(ctx, step.Name, options) }
	case plan.Uncordon:
		timeout += s.deadline(readyTimeout)
		j.do = s.prepareUncordon(step)
	case plan.DeleteNode:
		j.do = func(ctx context.Context) error { return a.kube.DeleteNode(ctx, step.Name) }
	case plan.ApplyAddon:
		addon, options := s.addon(step.Name), addons.Options{Overwrite: s.world.Request.Overwrite}
		j.do = func(ctx context.Context) error { return a.addons.Apply(ctx, addon, options) }
	case plan.PruneAddon:
		addon := s.addon(step.Name)
		j.do = func(ctx context.Context) error { return a.addons.Prune(ctx, addon) }
	case plan.RemoveLeftovers:
		j.do, j.done = a.addons.RemoveRKE1Leftovers, func() { s.world.API.Leftovers = nil }
	case plan.Rewrite:
		timeout = 6 * time.Hour
		j.do = func(ctx context.Context) error { return a.kube.Rewrite(ctx, strings.Split(step.Name, ",")) }
	}
	switch step.Kind {
	case plan.SyncNode, plan.Drain, plan.Uncordon, plan.DeleteNode:
		j.looks = []look{s.lookAtNode(step.Name)}
	case plan.ApplyAddon, plan.PruneAddon:
		j.looks = []look{s.lookAtAddon(step.Name)}
	}
	once := j.do
	j.do = within(timeout, func(ctx context.Context) error { return kube.Outlasting(ctx, once) })
	return j
}

// prepareUncordon keeps a converted node out of service until its network is back, so that a
// plugin that does not start under containerd stops the takeover at the first host.
func (s *Session) prepareUncordon(step plan.Step) func(context.Context) error {
	a, converting := s.access, s.world.Record.Takeover.Converting
	networkMoved := s.until(step, s.deadline(readyTimeout), pollAPI, func(ctx context.Context) error { return a.kube.NetworkMoved(ctx, step.Name) })
	return func(ctx context.Context) error {
		if converting {
			if err := networkMoved(ctx); err != nil {
				return err
			}
		}
		return a.kube.Uncordon(ctx, step.Name)
	}
}

// drainOptions are node_drain_input's. Pods that are lost with their host or their runtime
// anyway are no reason to stop; disruption budgets always are.
func (s *Session) drainOptions(h *plan.Host) kube.DrainOptions {
	input := s.world.Config.UpgradeStrategy.NodeDrainInput
	return kube.DrainOptions{
		Force:            input.Force || h.Departed,
		IgnoreDaemonSets: input.IgnoreDaemonSets || h.Departed || h.RunsDockerPods() || !s.world.Config.UpgradeStrategy.Drain,
		DeleteLocalData:  input.DeleteLocalData || h.Departed || h.RunsDockerPods(),
		GracePeriod:      input.GracePeriod,
		Timeout:          time.Duration(input.Timeout) * time.Second,
	}
}
