package run

import (
	"context"
	"slices"
	"time"

	"rke/internal/plan"
)

// Predictor is the Executor of a dry run. It changes nothing but the world, in which time stands still.
type Predictor struct {
	World *plan.World
	// Faults, if not nil, stop the run before its first change.
	Faults error
	// Before, if set, sees each step in the world that it begins in.
	Before func(plan.Step)
	// After, if set, adds to a step's prediction what the planner cannot know.
	After func(context.Context, plan.Step) error

	started []plan.Step
}

// Now implements Executor.
func (p *Predictor) Now() time.Time { return p.World.Now }

// Admit implements Executor.
func (p *Predictor) Admit(steps []plan.Step) error {
	if slices.ContainsFunc(steps, func(s plan.Step) bool { return !s.Waits() }) {
		return p.Faults
	}
	return nil
}

// Do implements Executor.
func (p *Predictor) Do(ctx context.Context, step plan.Step) error {
	if p.Before != nil {
		p.Before(step)
	}
	if err := p.World.Predict(step); err != nil || p.After == nil {
		return err
	}
	return p.After(ctx, step)
}

// Start implements Executor.
func (p *Predictor) Start(_ context.Context, steps []plan.Step) { p.started = steps }

// Wait ends all steps, in order. Only a wait can be predicted to fail.
func (p *Predictor) Wait(ctx context.Context, end func(plan.Outcome)) error {
	for _, step := range p.started {
		err := p.Do(ctx, step)
		if err != nil && !step.Waits() {
			return err
		}
		end(plan.Outcome{Step: step, Err: err})
	}
	p.started = nil
	return nil
}

// Cancel implements Executor. No step is left running after Wait.
func (*Predictor) Cancel(plan.Step) {}

// Recheck implements Executor. There is nothing to read.
func (*Predictor) Recheck(context.Context) {}
