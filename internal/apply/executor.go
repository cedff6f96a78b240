// Package apply performs the planner's steps, with one handler for each kind. It decides nothing.
package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/tools/ui"
)

// Work runs off the goroutine that owns the world, so it holds copies of what it needs.
type Work = func(context.Context) error

// Snapshots takes those that guard a change, and moves those of a host that leaves etcd.
type Snapshots interface {
	// PrepareSnapshot is given the Name of the step.
	PrepareSnapshot(command string) Work
	PrepareHandover(from *plan.Host, receivers []string) Work
	PrepareCopies(to *plan.Host, sources map[string]string) Work
	// PrepareDelete takes nil for the bucket.
	PrepareDelete(h *plan.Host, name string) Work
}

// Rescue holds the data of a recovery or a restore on the operator's machine.
type Rescue interface {
	PrepareCopy(survivor *plan.Host) Work
	PrepareKeep() Work
	// Database is the path of the data to restore.
	Database() string
}

// Tools are what steps are performed with.
type Tools struct {
	World     *plan.World
	Fleet     *fleet.Fleet
	Observer  *observe.Observer
	Files     *Files
	Snapshots Snapshots
	Rescue    Rescue // nil for other goals
	Log       *logrus.Logger
	Progress  *ui.Progress
	// WaitTimeout, if set, replaces the deadline of each wait.
	WaitTimeout time.Duration
}

// ErrNeedsLock ends a run that has no lock, at the first step that needs one.
var ErrNeedsLock = errors.New("the next step needs the lock")

// Executor is the run.Executor of a real run.
type Executor struct {
	Tools
	results chan result
	running map[plan.Action]context.CancelFunc
	// Waits have their own slots, so that they cannot crowd out the work that would end them.
	workSlots, waitSlots chan struct{}
}

type result struct {
	plan.Outcome
	updates []observe.Update
}

// NewExecutor returns one for a single run. End that run's context, and then call Close.
func NewExecutor(t Tools) *Executor {
	return &Executor{
		Tools: t, results: make(chan result), running: map[plan.Action]context.CancelFunc{},
		workSlots: make(chan struct{}, t.Fleet.Concurrency), waitSlots: make(chan struct{}, t.Fleet.Concurrency),
	}
}

// Close waits for the steps that are still under way.
func (e *Executor) Close() {
	for range len(e.running) {
		<-e.results
	}
}

// Now implements run.Executor.
func (*Executor) Now() time.Time { return time.Now() }

// Admit lets nothing change without the lock.
func (e *Executor) Admit(steps []plan.Step) error {
	if !e.Fleet.Locked() && slices.ContainsFunc(steps, plan.Step.NeedsLock) {
		return ErrNeedsLock
	}
	return e.Fleet.CheckLease()
}

// Do implements run.Executor.
func (e *Executor) Do(ctx context.Context, step plan.Step) error {
	e.warn(step)
	e.Log.Infof("[%s] %s", step.Phase, e.World.Announce(step))
	return e.prepare(ctx, step).do(ctx)
}

func (e *Executor) warn(step plan.Step) {
	for _, warning := range step.Warnings {
		e.Log.Warnf("[%s] %s", step.Phase, warning)
	}
}

// Start implements run.Executor.
func (e *Executor) Start(ctx context.Context, steps []plan.Step) {
	e.Fleet.Route(e.World)
	for _, step := range steps {
		e.warn(step)
		e.launch(ctx, step)
	}
}

func (e *Executor) launch(ctx context.Context, step plan.Step) {
	doCtx, cancel := context.WithCancel(ctx)
	e.running[step.Action] = cancel
	host, sentence, slots := "", e.World.Announce(step), make(chan struct{}, 1)
	if h := e.World.Host(step.Host); h != nil {
		if host, slots = e.World.NameOf(h), e.workSlots; step.Waits() {
			slots = e.waitSlots
		}
	}
	j := e.prepare(ctx, step)
	go func() {
		slots <- struct{}{}
		r := result{Outcome: plan.Outcome{Err: doCtx.Err()}}
		if r.Err == nil {
			task := e.Progress.Begin(string(step.Phase), host, sentence)
			r = j.run(ctx, doCtx, task)
			task.End(r.Err)
		}
		<-slots
		r.Step = step
		e.results <- r
	}()
}

// Wait takes one result, and any others that are ready, so that the planner runs once for many.
func (e *Executor) Wait(ctx context.Context, end func(plan.Outcome)) error {
	for r := <-e.results; ; {
		e.running[r.Step.Action]()
		delete(e.running, r.Step.Action)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		e.Log.Debugf("%s took %s (error: %v)", e.World.Describe(r.Step), r.Took.Round(time.Millisecond), r.Err)
		for _, update := range r.updates {
			update()
		}
		end(r.Outcome)
		select {
		case r = <-e.results:
		default:
			e.Fleet.Route(e.World)
			return nil
		}
	}
}

// Cancel implements run.Executor.
func (e *Executor) Cancel(step plan.Step) { e.running[step.Action]() }

// Recheck implements run.Executor.
func (e *Executor) Recheck(ctx context.Context) { e.Observer.Recheck(ctx) }
