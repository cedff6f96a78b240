package plan

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// Outcome is how a step ended.
type Outcome struct {
	Step Step
	Err  error
	Took time.Duration
	// Dropped is set if the connection to the host broke.
	Dropped bool
	// HostFailed is set if the host or its Docker could not be reached.
	HostFailed bool
}

// Finish notes an outcome. A failure may be overlooked, so that the step is planned again if it is still needed.
func (w *World) Finish(o Outcome) {
	r := &w.Run
	switch {
	case o.Err == nil:
		w.End(o.Step, nil)
	case o.Step.Waits() && errors.Is(o.Err, context.Canceled) && r.Halted():
		delete(r.busy, o.Step.Lane())
	case r.shouldRetry(o):
		r.retried[o.Step.Action] = true
		delete(r.busy, o.Step.Lane())
	default:
		w.End(o.Step, o.Err)
	}
	w.noteConnection(o)
}

// shouldRetry gives a second try to what may have been a dropped connection, if that costs little.
// A snapshot that is kept for good is not taken twice: the first may lie on some hosts.
// Nor is the operator's command run twice.
func (r *Run) shouldRetry(o Outcome) bool {
	const quick = 5 * time.Second
	keptForGood := o.Step.Kind == KeepData || o.Step.Kind == Snapshot && o.Step.Name != ""
	once := keptForGood || o.Step.Kind == RunCommand || o.Step.Kind == Reboot
	return !r.retried[o.Step.Action] && !once && (o.Dropped || !o.Step.Waits() && o.Took < quick)
}

// PointlessWaits are the steps under way that wait for what a failure has put out of reach.
func (r *Run) PointlessWaits() (steps []Step) {
	if !r.Halted() {
		return nil
	}
	for _, s := range r.busy {
		if s.Kind == AwaitReady || s.Kind == AwaitAddon || s.Kind == AwaitChart {
			steps = append(steps, s)
		}
	}
	return steps
}

// Problems is an error of several independent parts.
type Problems []string

func (p Problems) Error() string { return strings.Join(p, "\n") }

// EtcdCrashes is why there is no quorum, where the planner can only say that there is none.
type EtcdCrashes []string

func (e EtcdCrashes) Error() string { return strings.Join(e, "\n") }

// etcdCrash is the crash that a wait for the quorum last met, with its log.
func (r *Run) etcdCrash() string {
	for _, f := range slices.Backward(r.failures) {
		if crashes, ok := errors.AsType[EtcdCrashes](f.Err); ok {
			return crashes[0]
		}
	}
	return ""
}

// Problems explains a run that ends with this decision. The likeliest cause comes last, with its cure. What is merely
// left undone is listed only if nothing explains it.
func (w *World) Problems(d Decision) Problems {
	failures, blocked := w.failureTexts(), d.Blocked
	if len(failures) > 0 && slices.Equal(blocked, w.Differences()) {
		blocked = nil
	}
	blocked = w.MergeAlike(blocked)
	var lines []string
	switch {
	case d.Refusal != nil:
		lines = slices.Concat(failures, blocked, []string{d.Refusal.Error()})
	case len(failures) > 0:
		lines = slices.Concat(failures[1:], blocked, concludeFailure(failures[0]))
	case len(blocked) > 0:
		lines = slices.Concat(blocked[1:], blocked[:1])
	}
	return slices.Compact(lines)
}

// failureTexts leaves out what failed because its host has gone, which is reported by itself.
func (w *World) failureTexts() (texts []string) {
	for _, f := range causeFirst(w.Run.failures) {
		_, crashed := errors.AsType[EtcdCrashes](f.Err)
		h := w.Host(f.Step.Host)
		gone := w.Request.Goal == GoalUp && isReportedAbsent(h)
		if crashed || f.Step.Kind != AwaitQuorum && !f.Step.Optional() && !gone {
			texts = append(texts, w.describeFailure(f))
		}
	}
	return w.MergeAlike(texts)
}

// causeFirst puts a sick API server ahead of the steps that failed for lack of it, some of which give up sooner.
func causeFirst(failures []Failure) []Failure {
	server := slices.IndexFunc(failures, func(f Failure) bool { return f.Step.awaitsAPIServer() })
	effect := slices.IndexFunc(failures, func(f Failure) bool {
		watchers := []Kind{AwaitRegistered, AwaitReady, AwaitAddon, AwaitChart, ReadAPI}
		return f.Step.needsAPI() || slices.Contains(watchers, f.Step.Kind)
	})
	if effect < 0 || server < effect {
		return failures
	}
	return slices.Concat(failures[:effect], failures[server:server+1], failures[effect:server], failures[server+1:])
}

// CutShort explains a run that an error ends before the planner has finished. What failed or was blocked
// earlier is the likely cause, so it comes first.
func (w *World) CutShort(d Decision, err error) error {
	earlier := append(w.failureTexts(), w.MergeAlike(d.Blocked)...)
	if len(earlier) == 0 {
		return err
	}
	return cutShort{slices.Compact(append(earlier, err.Error())), err}
}

type cutShort struct {
	Problems
	cause error
}

func (c cutShort) Unwrap() []error { return []error{c.Problems, c.cause} }
