package cluster

import (
	"context"

	"rke/internal/plan"
	"rke/internal/record"
)

// PreflightOptions switch checks off.
type PreflightOptions struct {
	SkipPorts         bool
	SkipDockerVersion bool
}

// Preflight finds what would make a change fail, before anything is changed.
func (s *Session) Preflight(context.Context, PreflightOptions) error {
	var problems Problems
	for _, h := range s.world.Wanted(plan.AnyNode) {
		if h.Unreachable != "" && !h.Skipped && s.world.Record.Etcd.Stage != record.Formed {
			problems = append(problems, h.Label()+": "+h.Unreachable)
		}
	}
	if len(problems) > 0 {
		return problems
	}
	return nil
}
