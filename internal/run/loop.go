// Package run is the one loop. Real runs, dry runs and the model tests differ only in their Executor.
package run

import (
	"context"
	"slices"
	"time"

	"rke/internal/plan"
)

// Executor performs steps. It owns the clock, and says which step ends next.
type Executor interface {
	Now() time.Time
	// Admit is shown each decision's steps, if any, before they begin. An error ends the run.
	Admit(steps []plan.Step) error
	// Do performs a local step at once.
	Do(ctx context.Context, step plan.Step) error
	// Start sets steps going.
	Start(ctx context.Context, steps []plan.Step)
	// Wait calls end for one or more steps as they end, each once what it touched has been observed again.
	Wait(ctx context.Context, end func(plan.Outcome)) error
	// Cancel has a step end early.
	Cancel(step plan.Step)
	// Recheck observes the health of everything again.
	Recheck(ctx context.Context)
}

// Loop asks the planner and performs its steps, until the goal is reached or nothing more can be done.
// Steps may still be under way when it returns an error.
func Loop(ctx context.Context, w *plan.World, e Executor) error {
	w.Run.Forget()
	unverified := false
	for ctx.Err() == nil {
		w.Now = e.Now()
		decision := plan.Next(w)
		if err := e.Admit(decision.Steps); err != nil {
			return err
		}
		var err error
		switch local := slices.IndexFunc(decision.Steps, plan.Step.Local); {
		case decision.Refusal != nil:
			return w.Problems(decision)
		case local >= 0:
			// It goes alone, since it may change what is wanted.
			err = do(ctx, w, e, decision.Steps[local])
		case len(decision.Steps) > 0 || w.Run.Running() > 0:
			unverified = unverified || slices.ContainsFunc(decision.Steps, func(s plan.Step) bool { return !s.Waits() })
			err = startAndWait(ctx, w, e, decision.Steps)
		case len(decision.Blocked) > 0:
			return w.Problems(decision)
		case unverified && decision.Verify:
			unverified = false
			e.Recheck(ctx)
		default:
			return nil
		}
		if err != nil {
			return w.CutShort(decision, err)
		}
	}
	return context.Cause(ctx)
}

func do(ctx context.Context, w *plan.World, e Executor, step plan.Step) error {
	if err := w.Begin(step); err != nil {
		return err
	}
	w.NoteBegun(step)
	if err := e.Do(ctx, step); err != nil {
		return err
	}
	w.NoteDone(step)
	w.End(step, nil)
	return nil
}

func startAndWait(ctx context.Context, w *plan.World, e Executor, steps []plan.Step) error {
	for _, step := range steps {
		if err := w.Begin(step); err != nil {
			return err
		}
	}
	for _, step := range steps {
		w.NoteBegun(step)
	}
	e.Start(ctx, steps)
	failed := false
	err := e.Wait(ctx, func(o plan.Outcome) {
		if failed = failed || o.Err != nil; o.Err == nil {
			w.NoteDone(o.Step)
		}
		w.Finish(o)
	})
	// After an error the world may still list steps that have ended.
	if failed && err == nil {
		for _, step := range w.Run.PointlessWaits() {
			e.Cancel(step)
		}
	}
	return err
}
