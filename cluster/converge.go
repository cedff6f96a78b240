package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rke/hosts"
	"rke/internal/plan"
)

// A job performs a step off the main goroutine, and then observes what the step touched.
type job struct {
	do func(context.Context) error
	// done, if set, notes a success that needs no second look.
	done update
	// looks run in order after do, whether or not it failed: a lost reply is settled by observing.
	looks []look
	// onFailure runs as well if it failed.
	onFailure look
}

type outcome struct {
	step    plan.Step
	err     error
	took    time.Duration
	updates []update
}

// runner has the steps that are under way.
type runner struct {
	*Session
	outcomes chan outcome
	cancels  map[plan.Step]context.CancelFunc
	retried  map[plan.Action]bool
	// Waits have their own slots, so that they cannot crowd out the work that would end them.
	workSlots, waitSlots chan struct{}
	// unchecked is set when something was changed since everything was last read.
	unchecked bool
}

// errNeedsLock ends a stretch of the run that began without the lock.
var errNeedsLock = errors.New("the next step needs the lock")

// converge runs the loop until the cluster matches the file or nothing more can be done.
// beforeChange runs once if anything is to change: under the lock, or two runs would fight over the ports that it tests.
func (s *Session) converge(ctx context.Context, beforeChange func(context.Context) error) error {
	// A later step of --step-through has the lock already.
	if s.lock == nil || !s.world.UpgradeAhead() {
		if err := s.run(ctx); !errors.Is(err, errNeedsLock) {
			return err
		}
		if err := s.Lock(ctx, s.world.Record.Etcd.Restore == nil); err != nil {
			return err
		}
	}
	if err := beforeChange(ctx); err != nil {
		return err
	}
	return s.run(ctx)
}

func (s *Session) run(ctx context.Context) error {
	ctx, cancel := s.whileLocked(ctx)
	r := &runner{
		Session: s, outcomes: make(chan outcome), cancels: map[plan.Step]context.CancelFunc{}, retried: map[plan.Action]bool{},
		workSlots: make(chan struct{}, s.Concurrency), waitSlots: make(chan struct{}, s.Concurrency),
	}
	s.world.Run.Forget()
	defer func() {
		cancel()
		for range len(r.cancels) {
			<-r.outcomes
		}
	}()
	for ctx.Err() == nil {
		if err := s.fleet.lease.check(); err != nil {
			return err
		}
		s.world.Now = time.Now()
		decision := plan.Next(s.world)
		if decision.Refusal != nil {
			return r.report(append(decision.Blocked, decision.Refusal.Error()))
		}
		saved, err := r.begin(ctx, decision.Steps)
		switch {
		case err != nil:
			return err
		case saved:
		case len(r.cancels) > 0:
			r.collect(ctx)
		case len(decision.Blocked) > 0:
			return r.report(decision.Blocked)
		case r.unchecked:
			r.unchecked = false
			s.recheck(ctx)
		default:
			return nil
		}
	}
	return context.Cause(ctx)
}

// begin starts the steps. A Save is done alone and at once, since it changes what is wanted.
func (r *runner) begin(ctx context.Context, steps []plan.Step) (saved bool, err error) {
	// A second chance leads to a change, and would be given again once the lock is taken.
	if r.lock == nil && slices.ContainsFunc(steps, func(s plan.Step) bool { return !s.Waits() || s.Optional() }) {
		return false, errNeedsLock
	}
	if i := slices.IndexFunc(steps, func(s plan.Step) bool { return s.Kind == plan.Save }); i >= 0 {
		step := steps[i]
		if err := r.world.Begin(step); err != nil {
			return false, err
		}
		r.Log.Infof("[%s] %s", step.Phase, r.sentence(step))
		if err := r.save(step); err != nil {
			return false, err
		}
		r.world.End(step, nil)
		return true, nil
	}
	for _, step := range steps {
		if err := r.world.Begin(step); err != nil {
			return false, err
		}
	}
	r.updateRoutes()
	for _, step := range steps {
		r.launch(ctx, step)
	}
	return false, nil
}

func (s *Session) sentence(step plan.Step) string {
	if step.Waits() || step.Reason == "" {
		return s.world.Describe(step)
	}
	return s.world.Describe(step) + ": " + step.Reason
}

func (r *runner) launch(ctx context.Context, step plan.Step) {
	doCtx, cancel := context.WithCancel(ctx)
	r.cancels[step] = cancel
	r.unchecked = r.unchecked || !step.Waits()
	host, sentence := "", r.sentence(step)
	var slots chan struct{}
	if h := r.world.Host(step.Host); h != nil {
		host, slots = h.Name(), r.workSlots
		if step.Waits() {
			slots = r.waitSlots
		}
	}
	meter := new(func(done, total int64))
	j := r.prepare(step, func(done, total int64) { (*meter)(done, total) })
	go func() {
		if slots != nil {
			slots <- struct{}{}
		}
		o := outcome{step: step, err: doCtx.Err()}
		if o.err == nil {
			task := r.Progress.Begin(string(step.Phase), host, sentence)
			*meter = task.Bytes
			o = j.run(ctx, doCtx, step)
			task.End(o.err)
		}
		if slots != nil {
			<-slots
		}
		r.outcomes <- o
	}()
}

func (j job) run(ctx, doCtx context.Context, step plan.Step) outcome {
	began := time.Now()
	o := outcome{step: step, err: j.do(doCtx)}
	o.took = time.Since(began)
	looks := j.looks
	if o.err == nil && j.done != nil {
		o.updates = append(o.updates, j.done)
	} else if o.err != nil && j.onFailure != nil {
		looks = append(looks, j.onFailure)
	}
	for _, look := range looks {
		if ctx.Err() == nil {
			o.updates = append(o.updates, look(ctx))
		}
	}
	return o
}

// collect takes one outcome, and any others that are ready, so that Next runs once for many.
func (r *runner) collect(ctx context.Context) {
	r.finish(ctx, <-r.outcomes)
	for {
		select {
		case o := <-r.outcomes:
			r.finish(ctx, o)
		default:
			r.updateRoutes()
			return
		}
	}
}

func (r *runner) finish(ctx context.Context, o outcome) {
	r.cancels[o.step]()
	delete(r.cancels, o.step)
	if ctx.Err() != nil {
		return
	}
	r.Log.Debugf("%s took %s (error: %v)", r.world.Describe(o.step), o.took.Round(time.Millisecond), o.err)
	for _, apply := range o.updates {
		apply()
	}
	switch {
	case o.err == nil:
		r.world.End(o.step, nil)
	case o.step.Waits() && errors.Is(o.err, context.Canceled) && r.world.Run.Halted():
		r.world.Abandon(o.step)
	case r.deservesRetry(o):
		r.retried[o.step.Action] = true
		r.Log.Debugf("Trying once more after: %v", o.err)
		r.world.Abandon(o.step)
	default:
		r.world.End(o.step, o.err)
		r.stopPointlessWaits()
	}
}

// deservesRetry gives a second try to what may have been a dropped connection, if that costs little.
func (r *runner) deservesRetry(o outcome) bool {
	const quick = 5 * time.Second
	return !r.retried[o.step.Action] && (hosts.CauseOf(o.err) == hosts.TunnelBroken || !o.step.Waits() && o.took < quick)
}

func (r *runner) stopPointlessWaits() {
	for step, cancel := range r.cancels {
		if r.world.Run.Halted() && (step.Kind == plan.AwaitReady || step.Kind == plan.AwaitAddon) {
			cancel()
		}
	}
}

// report puts the causes first. What is merely left undone is listed only if nothing explains it.
func (r *runner) report(blocked []string) error {
	var lines []string
	for _, f := range r.world.Run.Failures() {
		if _, crashed := errors.AsType[etcdCrashed](f.Err); crashed || f.Step.Kind != plan.AwaitQuorum && !f.Step.Optional() {
			lines = append(lines, fmt.Sprintf("%s: %v", r.world.Describe(f.Step), f.Err))
		}
	}
	if len(lines) == 0 || !slices.Equal(blocked, r.world.Differences()) {
		lines = append(lines, blocked...)
	}
	return Problems(slices.Compact(lines))
}

// Problems is an error of several independent parts.
type Problems []string

func (p Problems) Error() string { return strings.Join(p, "\n") }
