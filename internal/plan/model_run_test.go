package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// maxSteps bounds a run. The longest that the tests can ask for has about a third of this.
const maxSteps = 2500

// luck is what befalls a run. Steps are counted from 1 as they end, and 0 is never.
type luck struct {
	// Seed decides the order in which steps take effect and end, and how soon programs are up.
	Seed uint64
	// CrashAt kills the run, with the other steps done, half done or not begun.
	CrashAt int
	// LoseAt loses a reply. The step is reported as failed, whether or not it took effect.
	LoseAt int
	// DownAt takes the host DownHost away.
	DownAt   int
	DownHost string
}

// run is one `rke up`, with the loop of package cluster.
type run struct {
	*operator
	luck
	world  *plan.World
	random *rand.Rand
	jobs   []*job
	ended  int
	// blind holds from a fault until etcd is next observed.
	blind bool
	result
}

// result is how a run ended.
type result struct {
	changes []plan.Step
	// transcript has a line for each step of a dry run.
	transcript []string
	// problems are what the operator is told. With none, and no crash, the run exits 0.
	problems []string
	crashed  bool
}

func (r result) done() bool { return !r.crashed && len(r.problems) == 0 }

func (r result) says(text string) bool { return strings.Contains(strings.Join(r.problems, "\n"), text) }

func (o *operator) open(l luck) *run {
	r := &run{operator: o, luck: l, world: &plan.World{Now: o.clock, Request: o.request}, random: rand.New(rand.NewPCG(l.Seed, 0))}
	r.world.Request.AgentVersions = map[string]string{"amd64": "v2.0.0"}
	saved := o.record()
	r.world.SetRecord(saved, o.state)
	r.world.SetConfig(o.resolve(saved))
	r.observe()
	newer, found, err := r.world.NewerState()
	if err != nil {
		o.fail("%v", err)
	}
	if found {
		r.world.TakeUp(newer)
		r.world.SetConfig(o.resolve(newer.Record))
		r.observe()
	}
	return r
}

func (r *run) recordedCluster() *raft { return r.cluster(uint64(r.world.Record.Etcd.ClusterID)) }

func (r *run) converge() result {
	for checked := 0; !r.crashed; {
		r.world.Now = r.clock
		decision := plan.Next(r.world)
		save := slices.IndexFunc(decision.Steps, func(s plan.Step) bool { return s.Kind == plan.Save })
		switch {
		case r.ended > maxSteps:
			r.fail("the run does not end")
		case decision.Refusal != nil:
			r.cutOff()
			return r.report(append(decision.Blocked, decision.Refusal.Error()))
		case save >= 0:
			r.save(decision.Steps[save])
		case len(decision.Steps)+len(r.jobs) > 0:
			for _, step := range decision.Steps {
				r.begin(step)
			}
			for _, step := range decision.Steps {
				r.jobs = append(r.jobs, r.prepare(step))
			}
			r.finishOne()
		case len(decision.Blocked) > 0:
			return r.report(decision.Blocked)
		case checked < len(r.changes):
			checked = len(r.changes)
			r.recheck()
		default:
			return r.result
		}
	}
	r.note("killed")
	r.cutOff()
	return r.result
}

func (r *run) report(blocked []string) result {
	for _, f := range r.world.Run.Failures() {
		r.problems = append(r.problems, fmt.Sprintf("%s: %v", r.name(f.Step), f.Err))
	}
	r.problems = append(r.problems, blocked...)
	r.note("exit 1: %s", strings.Join(r.problems, "\n        "))
	return r.result
}

func (r *run) begin(step plan.Step) {
	if err := r.world.Begin(step); err != nil {
		r.fail("%v", err)
	}
	if !step.Waits() {
		r.changes = append(r.changes, step)
	}
}

func (r *run) save(step plan.Step) {
	r.begin(step)
	r.note("%s (%s)", r.name(step), step.Reason)
	before := r.world.Record
	if !before.Exists() {
		// Making an RSA key for each cluster would take most of the tests' time.
		r.world.Request.CustomKeys = r.keys
	}
	amended, err := r.world.Amend(step)
	r.world.Request.CustomKeys = nil
	if err == nil {
		r.state, err = record.Encode(amended)
	}
	if err != nil {
		r.fail("%v", err)
	}
	r.checkSave(before, amended)
	r.world.Saved(step, amended, r.state)
	r.world.End(step, nil)
	r.countEnd()
}

func (r *run) countEnd() {
	r.ended++
	r.crashed = r.ended == r.CrashAt
	if r.ended == r.DownAt {
		r.note("%s goes down", r.DownHost)
		r.server(r.DownHost).down, r.blind = true, true
		for _, j := range r.jobs {
			j.blind = true
		}
		r.react()
	}
}

// finishOne lets steps take effect in any order, until one of them ends.
func (r *run) finishOne() {
	for {
		if r.random.IntN(20) == 0 {
			r.wait()
		}
		j := r.jobs[r.random.IntN(len(r.jobs))]
		switch {
		case j.Waits():
			if j = r.endWait(j); j == nil {
				continue
			}
		case !j.performed && r.ended+1 == r.LoseAt && r.random.IntN(2) == 0:
			r.note("%s is cut off", r.name(j.Step))
			r.halfDo(j)
		case !j.performed:
			r.perform(j)
			continue
		}
		r.finish(j)
		return
	}
}

// endWait returns a wait that is over, if any. One times out only when nothing else can happen.
func (r *run) endWait(j *job) *job {
	if j.err = j.do(); j.err == nil {
		return j
	}
	if slices.ContainsFunc(r.jobs, func(other *job) bool { return !other.Waits() }) {
		return nil
	}
	r.wait()
	for _, other := range r.jobs {
		if other.err = other.do(); other.err == nil {
			return other
		}
	}
	return j
}

func (r *run) perform(j *job) {
	r.guarded(j, func() { j.performed, j.err = true, j.do() })
	r.note("%s (%s)%s", r.name(j.Step), j.Reason, suffix(j.err))
}

func (r *run) halfDo(j *job) {
	if h := r.server(j.Host); h == nil || !h.down {
		r.guarded(j, j.half)
	}
}

func suffix(err error) string {
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}

func (r *run) finish(j *job) {
	r.jobs = slices.DeleteFunc(r.jobs, func(other *job) bool { return other == j })
	lost := r.ended+1 == r.LoseAt
	if lost {
		j.err = errors.New("the reply was lost")
	}
	if j.Waits() || lost {
		r.note("  %s%s", r.name(j.Step), suffix(j.err))
	}
	if j.err == nil {
		j.onSuccess()
	}
	if j.Phase == plan.PhaseEtcd || j.Kind == plan.Drain || j.Kind == plan.AwaitComponent && j.Name == machine.APIServer {
		r.lookAtEtcd()
	}
	j.look()
	if lost && r.random.IntN(2) == 0 {
		r.world.Abandon(j.Step)
	} else {
		r.world.End(j.Step, j.err)
	}
	r.countEnd()
}

func (r *run) cutOff() {
	for _, j := range r.jobs {
		switch fate := r.random.IntN(3); {
		case j.performed || j.Waits():
		case fate == 0:
			r.perform(j)
		case fate == 1:
			r.note("%s is cut off", r.name(j.Step))
			r.halfDo(j)
		}
	}
}

// predict is the loop of a dry run.
func (r *run) predict() result {
	for w := r.world; ; {
		decision := plan.Next(w)
		if decision.Refusal != nil {
			decision.Blocked = []string{decision.Refusal.Error()}
		}
		if len(decision.Steps) == 0 {
			r.problems = decision.Blocked
			return r.result
		}
		if i := slices.IndexFunc(decision.Steps, func(s plan.Step) bool { return s.Kind == plan.Save }); i >= 0 {
			decision.Steps = decision.Steps[i : i+1]
		}
		for _, step := range decision.Steps {
			r.begin(step)
			r.transcript = append(r.transcript, fmt.Sprintf("[%s] %s: %s", step.Phase, w.Describe(step), step.Reason))
			if !w.Record.Exists() {
				w.Request.CustomKeys = r.keys
			}
			err := w.Predict(step)
			w.Request.CustomKeys = nil
			if step.Kind == plan.ReadAPI && !w.Run.Did(plan.ApplyAddon, "", "network") {
				w.API.Addons = map[string]machine.Addon{}
				for _, name := range addonNames() {
					w.API.Addons[name] = r.addon(name, w.Config.KubernetesVersion)
				}
			}
			if err != nil && !step.Waits() {
				r.fail("the dry run: %v", err)
			}
			w.End(step, err)
		}
	}
}
