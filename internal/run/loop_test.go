package run_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/run"
	"rke/internal/tools/plantest"
)

// watched is a dry run that counts what the loop asks of it.
type watched struct {
	run.Predictor
	rechecks  int
	onRecheck func()
	batches   [][]plan.Step
}

func (e *watched) Start(ctx context.Context, steps []plan.Step) {
	e.batches = append(e.batches, steps)
	e.Predictor.Start(ctx, steps)
}

func (e *watched) Recheck(context.Context) {
	if e.rechecks++; e.rechecks == 1 && e.onRecheck != nil {
		e.onRecheck()
	}
}

func TestSuccessIsVerifiedOnlyAfterAChange(t *testing.T) {
	w := plantest.Blank(t)
	for _, want := range []int{1, 0} {
		e := &watched{Predictor: run.Predictor{World: w}}
		if err := run.Loop(t.Context(), w, e); err != nil || e.rechecks != want {
			t.Errorf("got %v after %d rechecks, want %d", err, e.rechecks, want)
		}
		if slices.ContainsFunc(slices.Concat(e.batches...), plan.Step.Local) {
			t.Error("a local step ran beside others")
		}
	}
}

func TestWhatARecheckFindsIsMended(t *testing.T) {
	w := plantest.Blank(t)
	e := &watched{Predictor: run.Predictor{World: w}}
	e.onRecheck = func() { delete(w.Hosts[1].Instances, machine.KubeProxy) }
	if err := run.Loop(t.Context(), w, e); err != nil || e.rechecks != 2 || !w.Hosts[1].Has(machine.KubeProxy) {
		t.Errorf("got %v after %d rechecks", err, e.rechecks)
	}
}

func TestFaultsStopARunOnlyBeforeAChange(t *testing.T) {
	w, fault := plantest.Built(t), errors.New("a fault")
	e := &run.Predictor{World: w, Faults: fault, Before: func(s plan.Step) { t.Errorf("%s was begun", s.Kind) }}
	if err := run.Loop(t.Context(), w, e); err != nil {
		t.Errorf("with nothing to change: %v", err)
	}
	delete(w.Hosts[1].Instances, machine.KubeProxy)
	if err := run.Loop(t.Context(), w, e); !errors.Is(err, fault) {
		t.Errorf("got %v", err)
	}
}

func TestARefusalBeginsNoStep(t *testing.T) {
	w := plantest.Built(t)
	delete(w.Hosts[0].Instances, machine.KubeProxy)
	w.Hosts[1].Foreign = "another cluster's keys"
	e := &watched{Predictor: run.Predictor{World: w}}
	problems, _ := errors.AsType[plan.Problems](run.Loop(t.Context(), w, e))
	if len(problems) != 1 || !strings.Contains(problems[0], "--clean-host n2") || len(e.batches) > 0 {
		t.Errorf("got %q after %v", problems, e.batches)
	}
}

func TestAnInterruptEndsTheRunWithItsCause(t *testing.T) {
	w, cause := plantest.Blank(t), errors.New("interrupted")
	ctx, interrupt := context.WithCancelCause(t.Context())
	steps := 0
	err := run.Loop(ctx, w, &run.Predictor{World: w, Before: func(plan.Step) { steps++; interrupt(cause) }})
	if !errors.Is(err, cause) || steps != 1 {
		t.Errorf("got %v after %d steps", err, steps)
	}
}

// cutShort is interrupted between a failure and the end of a wait for a Node.
type cutShort struct {
	run.Predictor
	steps     []plan.Step
	cancelled []plan.Step
}

func (e *cutShort) Start(_ context.Context, steps []plan.Step) { e.steps = steps }
func (e *cutShort) Cancel(step plan.Step)                      { e.cancelled = append(e.cancelled, step) }

func (e *cutShort) Wait(_ context.Context, end func(plan.Outcome)) error {
	wait := plan.Step{Action: plan.Action{Kind: plan.AwaitReady, Name: "n1"}}
	if err := e.World.Begin(wait); err != nil {
		return err
	}
	end(plan.Outcome{Step: e.steps[0], Err: errors.New("it failed"), Took: time.Minute})
	return context.Canceled
}

func TestNoStepIsCancelledAfterAnInterrupt(t *testing.T) {
	w := plantest.Built(t)
	delete(w.Hosts[1].Instances, machine.KubeProxy)
	e := &cutShort{Predictor: run.Predictor{World: w}}
	if err := run.Loop(t.Context(), w, e); !errors.Is(err, context.Canceled) || len(e.cancelled) > 0 {
		t.Errorf("got %v, and cancelled %v", err, e.cancelled)
	}
}
