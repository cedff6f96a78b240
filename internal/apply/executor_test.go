package apply

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/tools/plantest"
	"rke/internal/tools/ui"
	"rke/templates"
)

type snapshotsThat Work

func (work snapshotsThat) PrepareSnapshot(string) Work { return work }

func (work snapshotsThat) PrepareHandover(*plan.Host, []string) Work { return work }

func (work snapshotsThat) PrepareCopies(*plan.Host, map[string]string) Work { return work }

func (work snapshotsThat) PrepareDelete(*plan.Host, string) Work { return work }

// noRescue lets the steps of a rescue be prepared.
type noRescue struct{}

func (noRescue) PrepareCopy(*plan.Host) Work { return failed(io.EOF).do }
func (noRescue) PrepareKeep() Work           { return failed(io.EOF).do }
func (noRescue) Database() string            { return "" }

// offline has the tools for a built cluster, and no connection to any of its hosts.
func offline(t *testing.T) Tools {
	w := plantest.Built(t)
	log, _ := plantest.Log()
	f := fleet.New(w.Config, fleet.Options{Log: log})
	t.Cleanup(f.Close)
	if err := f.UseKeys(w.Record); err != nil {
		t.Fatal(err)
	}
	return Tools{
		World: w, Fleet: f, Observer: &observe.Observer{World: w, Fleet: f}, Rescue: noRescue{},
		Files: &Files{World: w, Log: log, CheckLease: f.CheckLease}, Log: log, Progress: ui.NewProgress(os.Stderr, log),
	}
}

func TestEveryKindOfStepHasAHandler(t *testing.T) {
	if got := slices.Sorted(maps.Keys(handlers)); !slices.Equal(got, plan.Kinds()) {
		t.Fatalf("there are handlers for %q, and the planner has %q", got, plan.Kinds())
	}
	tools := offline(t)
	tools.Snapshots = snapshotsThat(failed(io.EOF).do)
	tools.World.Record.Etcd.Restore = &record.Restore{}
	for _, kind := range plan.Kinds() {
		step := plan.Step{Action: plan.Action{Kind: kind, Host: "192.0.2.1", Name: machine.Kubelet}}
		if step.Lane().Name == "add-on "+step.Name {
			step.Name = templates.DNS
		}
		if j := tools.prepare(t.Context(), step); (j.do == nil) == (j.metered == nil) || step.Local() && j.do == nil {
			t.Errorf("%s has no work, or two", kind)
		}
	}
}

func TestOnlyWaitsAreAdmittedWithoutTheLock(t *testing.T) {
	e := NewExecutor(offline(t))
	for _, kind := range plan.Kinds() {
		step := plan.Step{Action: plan.Action{Kind: kind}}
		err := e.Admit([]plan.Step{step})
		if errors.Is(err, ErrNeedsLock) == (step.Waits() && !step.Optional()) {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}

func TestACancelledStepEndsWithItsOutcome(t *testing.T) {
	tools, begun := offline(t), make(chan struct{})
	tools.World.Request.Goal = plan.GoalRemove
	tools.Snapshots = snapshotsThat(func(ctx context.Context) error {
		close(begun)
		<-ctx.Done()
		return ctx.Err()
	})
	e, step := NewExecutor(tools), plan.Step{Action: plan.Action{Kind: plan.Snapshot}, Phase: plan.PhaseEtcd}
	defer e.Close()
	e.Start(t.Context(), []plan.Step{step})
	<-begun
	e.Cancel(step)
	var got plan.Outcome
	if err := e.Wait(t.Context(), func(o plan.Outcome) { got = o }); err != nil {
		t.Fatal(err)
	}
	if got.Step.Action != step.Action || !errors.Is(got.Err, context.Canceled) {
		t.Errorf("got %+v", got)
	}
}

func TestAFailedJobIsSettledByReading(t *testing.T) {
	for _, c := range []struct {
		err  error
		want string
	}{{nil, "done always"}, {io.EOF, "always on-failure"}} {
		var got []string
		note := func(text string) observe.Update { return func() { got = append(got, text) } }
		reading := func(text string) observe.Reading {
			return func(context.Context) observe.Update { return note(text) }
		}
		j := failed(c.err).thenRead(reading("always"))
		j.done, j.onFailure = note("done"), reading("on-failure")
		for _, update := range j.run(t.Context(), t.Context(), nil).updates {
			update()
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("after %v: got %q", c.err, got)
		}
	}
}
