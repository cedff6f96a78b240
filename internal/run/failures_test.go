package run_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/run"
	"rke/internal/tools/plantest"
)

// stuck fails every step on one host. The others succeed and have no effect, or are ended by stop.
type stuck struct {
	run.Predictor
	failing string
	stop    error
	steps   []plan.Step
}

func (e *stuck) Start(_ context.Context, steps []plan.Step) { e.steps = steps }

func (e *stuck) Wait(_ context.Context, end func(plan.Outcome)) error {
	for _, step := range e.steps {
		outcome := plan.Outcome{Step: step, Took: time.Minute}
		if step.Host == e.failing {
			outcome.Err = errors.New("the first cause")
		}
		end(outcome)
	}
	return e.stop
}

func TestARunThatIsCutShortKeepsItsEarlierFailures(t *testing.T) {
	for last, stop := range map[string]error{"no progress": nil, "the API is gone": errors.New("the API is gone")} {
		w := plantest.Built(t)
		for _, h := range w.Hosts {
			delete(h.Instances, machine.KubeProxy)
		}
		err := run.Loop(t.Context(), w, &stuck{
			Predictor: run.Predictor{World: w}, failing: w.Hosts[0].Node.Address, stop: stop,
		})
		problems, _ := errors.AsType[plan.Problems](err)
		if len(problems) != 2 || !strings.Contains(problems[0], "the first cause") ||
			!strings.Contains(problems[1], last) || stop != nil && !errors.Is(err, stop) {
			t.Errorf("got %q, want the first cause and then %q", err, last)
		}
	}
}
