package plan_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/rke1"
	loop "rke/internal/run"
)

// maxSteps bounds a run. The longest that the tests can ask for has about a third of this.
const maxSteps = 2500

// faults are those injected into a run. Steps are counted from 1 as they end, and 0 is never.
type faults struct {
	// Seed decides the order in which steps take effect and end, and how soon programs are up.
	Seed uint64
	// CrashAt kills the run, with the other steps done, half done or not begun.
	CrashAt int
	// LoseAt loses a reply. The step is reported as failed, whether or not it took effect.
	LoseAt int
	// DownAt takes the host DownHost away.
	DownAt   int
	DownHost string
	// Returns brings it back as soon as it is waited for.
	Returns bool
	// Slow are components, such as "n1 etcd", that work and fail each probe until they are waited for.
	// They begin to at step SlowAt, or before the run.
	Slow   []string
	SlowAt int
}

// run is one command. It is the loop's Executor, on a site that exists only in memory.
type run struct {
	*operator
	faults
	world  *plan.World
	random *rand.Rand
	jobs   []*job
	ended  int
	// blind holds from a fault until etcd is next observed.
	blind bool
	slow  map[string]bool
	// skew is what the probes add to the operator's clock.
	skew time.Duration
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

func (o *operator) open(l faults) *run {
	r := &run{
		operator: o, faults: l, world: &plan.World{Now: o.clock.Add(o.clockError), Request: o.request},
		random: rand.New(rand.NewPCG(l.Seed, 0)), slow: map[string]bool{},
	}
	r.world.SwitchOff(o.gateOff)
	r.slowDown()
	r.world.Request.AgentVersions = map[string]string{"amd64": "v2.0.0"}
	saved := o.decodeState()
	r.world.Paths = config.PathsFor("cluster.yml")
	r.world.SetRecord(saved, o.state)
	o.resolve(r.world)
	r.observe()
	newer, found, err := r.world.NewerState()
	if err != nil {
		o.fail("%v", err)
	}
	if found {
		r.world.UseNewerState(newer)
		o.resolve(r.world)
		r.observe()
	} else if r.world.HasToLearnFromRKE1() {
		if _, err := rke1.Learn(r.world); err != nil {
			o.fail("%v", err)
		}
		o.resolve(r.world)
		r.observe()
	}
	return r
}

func (r *run) slowDown() {
	if r.ended == r.SlowAt {
		for _, component := range r.Slow {
			r.slow[component] = true
		}
	}
}

func (r *run) recordedCluster() *raft { return r.cluster(uint64(r.world.Record.Etcd.ClusterID)) }

var errKilled = errors.New("killed")

func (r *run) converge() result {
	err := loop.Loop(context.Background(), r.world, r)
	problems, reported := errors.AsType[plan.Problems](err)
	switch {
	case err == nil:
		return r.result
	case reported:
		for _, f := range r.world.Run.Failures() {
			r.problems = append(r.problems, fmt.Sprintf("%s: %v", r.name(f.Step), f.Err))
		}
		r.problems = append(r.problems, problems...)
		r.note("exit 1: %s", strings.Join(problems, "\n        "))
	case r.crashed:
		r.note("killed")
	default:
		r.fail("%v", err)
	}
	r.cutOff()
	return r.result
}

func (r *run) Now() time.Time { return r.clock.Add(r.clockError) }

func (r *run) Admit([]plan.Step) error {
	switch {
	case r.crashed:
		return errKilled
	case r.ended > maxSteps:
		return errors.New("the run does not end")
	}
	return nil
}

func (r *run) Do(_ context.Context, step plan.Step) (err error) {
	r.changes = append(r.changes, step)
	r.note("%s (%s)", r.name(step), step.Reason)
	switch {
	case step.Kind == plan.Save:
		err = r.save(step)
	case step.Kind == plan.WriteLocal:
		r.state, r.world.StateFileLags = r.world.StateFile, false
	case step.Name == r.world.Paths.State:
		r.state = nil
	}
	r.countEnd()
	return err
}

func (r *run) save(step plan.Step) error {
	before := r.world.Record
	r.lendKeys()
	amended, err := r.world.Amend(step)
	if r.world.Request.CustomKeys = nil; err != nil {
		return err
	}
	if r.state, err = record.Encode(amended); err != nil {
		return err
	}
	if !step.BeginsRestore() {
		r.checkSave(before, amended)
	}
	r.world.Saved(step, amended, r.state)
	return nil
}

// lendKeys spares a new cluster the making of an RSA key, which would take most of the tests' time.
func (r *run) lendKeys() {
	if !r.world.Record.Exists() {
		r.world.Request.CustomKeys = r.keys
	}
}

func (r *run) Start(_ context.Context, steps []plan.Step) {
	for _, step := range steps {
		r.checkControllersAreUp(step)
		if r.jobs = append(r.jobs, r.prepare(step)); !step.Waits() {
			r.changes = append(r.changes, step)
		}
	}
}

func (r *run) Cancel(step plan.Step) {
	r.jobs[slices.IndexFunc(r.jobs, func(j *job) bool { return j.Action == step.Action })].do =
		func() error { return context.Canceled }
}

func (r *run) Recheck(context.Context) { r.recheck() }

func (r *run) countEnd() {
	r.ended++
	r.crashed = r.ended == r.CrashAt
	r.slowDown()
	if r.ended == r.DownAt {
		r.note("%s goes down", r.DownHost)
		r.server(r.DownHost).down, r.blind = true, true
		for _, j := range r.jobs {
			j.blind = true
		}
		r.react()
	}
}

// Wait lets steps take effect in any order, until one of them ends.
func (r *run) Wait(_ context.Context, end func(plan.Outcome)) error {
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
		end(r.finish(j))
		r.countEnd()
		return nil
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
	if j.Host == "" || !r.at(j.Host).down {
		r.guarded(j, j.half)
	}
}

func suffix(err error) string {
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}

func (r *run) finish(j *job) plan.Outcome {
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
	if r.world.RereadsEtcd(j.Step) {
		r.observeEtcd()
	}
	j.reobserve()
	// A failure that comes at once earns a second try, and so does one of a dropped connection.
	took := time.Duration(1-r.Seed%2) * time.Minute
	return plan.Outcome{
		Step: j.Step, Err: j.err, Took: took, Dropped: lost && r.random.IntN(2) == 0,
		HostFailed: errors.Is(j.err, errDown),
	}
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

// predict is a dry run.
func (r *run) predict() result {
	w := r.world
	err := loop.Loop(context.Background(), w, &loop.Predictor{
		World: w,
		Before: func(step plan.Step) {
			r.transcript = append(r.transcript, fmt.Sprintf("[%s] %s: %s", step.Phase, w.Describe(step), step.Reason))
			if r.lendKeys(); !step.Waits() {
				r.changes = append(r.changes, step)
			}
		},
		After: func(_ context.Context, step plan.Step) error {
			if w.Request.CustomKeys = nil; step.Kind == plan.ReadAPI && !w.Run.Did(plan.ApplyAddon, "", "network") {
				w.API.Addons = map[string]machine.Addon{}
				for _, name := range addonNames() {
					w.API.Addons[name] = r.addon(name, w.Config.KubernetesVersion)
				}
			}
			return nil
		},
	})
	problems, reported := errors.AsType[plan.Problems](err)
	if err != nil && !reported {
		r.fail("the dry run: %v", err)
	}
	r.problems = problems
	return r.result
}

// scripted is a dry run in which a test says how each step ends.
type scripted struct {
	loop.Predictor
	perform func(plan.Step) error
	started []plan.Step
}

func (s *scripted) Do(_ context.Context, step plan.Step) error { return s.perform(step) }

func (s *scripted) Start(_ context.Context, steps []plan.Step) { s.started = steps }

func (s *scripted) Wait(_ context.Context, end func(plan.Outcome)) error {
	for _, step := range s.started {
		end(plan.Outcome{Step: step, Err: s.perform(step), Took: time.Minute})
	}
	return nil
}

func init() {
	plan.Script = func(w *plan.World, perform func(plan.Step) error) error {
		return loop.Loop(context.Background(), w, &scripted{Predictor: loop.Predictor{World: w}, perform: perform})
	}
}
