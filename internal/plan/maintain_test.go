package plan_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
)

// round plays `rke maintain` on one world, with each step's predicted effect. Each call of play is a new command.
type round struct {
	*operator
	world *plan.World
	// work has each command and reboot, in order.
	work []string
	// mostAway is the most nodes that were cordoned at once.
	mostAway int
}

func newRound(t *testing.T, nodes, strategy string) *round {
	o := withCluster(t, nodes)
	o.file.strategy = strategy
	o.react()
	return &round{operator: o, world: o.open(faults{}).world}
}

// play fails the steps that fails picks, by their number and name.
func (r *round) play(task plan.Task, fails func(int, string) bool) (steps, problem string) {
	w := r.world
	w.Request.Goal, w.Request.Task, w.Journal = plan.GoalMaintain, task, plan.Journal{}
	var names []string
	err := plan.Script(w, func(step plan.Step) error {
		names = append(names, r.name(step))
		if fails != nil && fails(len(names), r.name(step)) {
			return errKilled
		}
		h := w.Host(step.Host)
		if step.Kind == plan.RunCommand || step.Kind == plan.Reboot {
			if r.work = append(r.work, string(step.Kind)+" "+h.Name()); !w.API.Nodes[h.Name()].Cordoned {
				r.fail("%s was not drained: %q", h.Name(), names)
			}
		}
		if step.Kind == plan.Reboot {
			h.Disk.System.BootID += "'"
		}
		away := 0
		for _, n := range w.API.Nodes {
			if n.Cordoned {
				away++
			}
		}
		r.mostAway = max(r.mostAway, away)
		return w.Predict(step)
	})
	if err != nil {
		problem = err.Error()
	}
	r.note("%s\n%s", strings.Join(names, "\n"), problem)
	return strings.Join(names, ", "), problem
}

func (r *round) mustEnd(task plan.Task, work string) string {
	steps, problem := r.play(task, nil)
	if got := strings.Join(r.work, ", "); problem != "" || got != work || r.world.Record.Maintenance != nil {
		r.fail("the work was %s, and should be %s", got, work)
	}
	for _, n := range r.world.API.Nodes {
		if n.Cordoned || n.Trial != nil {
			r.fail("%s is not back in service", n.Name)
		}
	}
	return steps
}

func (r *round) mustStop(task plan.Task, failing string, texts ...string) {
	_, problem := r.play(task, func(_ int, name string) bool {
		return failing != "" &&
			strings.HasPrefix(name, failing)
	})
	for _, text := range texts {
		if !strings.Contains(problem, text) {
			r.fail("the run should say %q", text)
		}
	}
}

var patchAndReboot = plan.Task{Command: "patch", Reboot: true}

func TestARoundTakesCoreHostsFirstAndMovesTheLead(t *testing.T) {
	t.Parallel()
	r := newRound(t, "n1:w n2:ecw n3:ecw n4:ecw", "")
	steps := r.mustEnd(plan.Task{Reboot: true}, "reboot n2, reboot n3, reboot n4, reboot n1")
	if !regexp.MustCompile(`move-leader n3, drain n2.*reboot n2.*await-return n2, retake-lock n2`).MatchString(steps) ||
		strings.Contains(steps, "retake-lock n1") || r.mostAway != 1 {
		r.fail("%d nodes were away at once, or the steps are out of order", r.mostAway)
	}
}

func TestARoundKeepsToTheWorkersBudget(t *testing.T) {
	t.Parallel()
	r := newRound(t, workers, "max_unavailable_worker: 2")
	r.mustEnd(plan.Task{Reboot: true}, "reboot n1, reboot n2, reboot n3, reboot n4, reboot n5")
	if r.mostAway != 2 {
		r.fail("%d nodes were away at once", r.mostAway)
	}
}

func TestARoundResumesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	for at, killed := 1, true; killed; at++ {
		r := newRound(t, "n1:ecw n2:w", "")
		r.play(patchAndReboot, func(step int, _ string) bool { killed = step >= at; return killed })
		if killed && (r.world.Record.Maintenance != nil || len(r.work) == 0) {
			if _, problem := r.play(patchAndReboot, nil); problem != "" {
				r.fail("the rerun after step %d failed", at)
			}
		}
		// A command runs again if its success was not saved. A reboot never does.
		const want = "run-command n1, reboot n1, run-command n2, reboot n2"
		if got := strings.Join(slices.Compact(slices.Clone(r.work)), ", "); got != want ||
			strings.Count(strings.Join(r.work, ""), "reboot") != 2 || r.world.Record.Maintenance != nil {
			r.fail("after a kill at step %d, the work was %q", at, r.work)
		}
	}
}

func TestARoundStopsAtTheFirstFailure(t *testing.T) {
	t.Parallel()
	r := newRound(t, three, "")
	r.mustStop(patchAndReboot, "run-command n2", "the command failed on n2", "2 host(s) left: n2, n3")
	r.mustStop(plan.Task{Command: "other"}, "", "--restart")
	r.work = nil
	r.mustEnd(plan.Task{Command: "other", Restart: true}, "run-command n2, run-command n1, run-command n3")

	r.mustStop(patchAndReboot, "await-return n1", "3 host(s) left")
	if _, problem := r.play(plan.Task{Restart: true}, nil); problem != "" || r.world.Record.Maintenance != nil {
		r.fail("--restart alone should forget the round")
	}
}

func TestARoundSkipsHostsThatAskForNoReboot(t *testing.T) {
	t.Parallel()
	r, task := newRound(t, three, ""), plan.Task{Reboot: true, IfRequired: true}
	r.world.AsksForReboot = map[string]bool{"192.0.2.1": false, "192.0.2.2": false, "192.0.2.3": false}
	if steps := r.mustEnd(task, ""); steps != "" {
		r.fail("with no host to take, there should be no step")
	}
	r.world.AsksForReboot["192.0.2.3"] = true
	r.mustEnd(task, "reboot n3")
}

func TestARoundRisksNothing(t *testing.T) {
	t.Parallel()
	for want, arrange := range map[string]func(*operator){
		"n3 (192.0.2.3) cannot be reached": down("n3"),
		"too few other members":            func(o *operator) { o.server("n3").stopEtcd(false) },
		"Run `rke up` first":               argument("kubelet", "v: 4"),
	} {
		o := withCluster(t, three)
		arrange(o)
		o.react()
		r := &round{operator: o, world: o.open(faults{}).world}
		if r.mustStop(patchAndReboot, "", want); len(r.work) > 0 || r.mostAway > 0 {
			r.fail("a host was disturbed")
		}
	}
}
