package plan_test

import (
	"bytes"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func (o *operator) remove(l faults) result {
	o.note("\n$ rke remove  # %+v", l)
	o.react()
	r := o.open(l)
	r.world.Request.Goal = plan.GoalRemove
	return r.converge()
}

func TestRemovalSnapshotsFirstAndDeletesTheStateLast(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	want := "snapshot remove, clean n1 erase, delete-local ./kube_config_cluster.yml, delete-local ./cluster.rkestate"
	dry := o.open(faults{})
	dry.world.Request.Goal = plan.GoalRemove
	o.expectDone(dry.predict(), anything, want)
	o.expectDone(o.remove(faults{}), anything, want)
}

func TestRemovalKeepsTheStateWhileAHostIsLeft(t *testing.T) {
	t.Parallel()
	o := withCluster(t, workers)
	o.server("n3").down = true
	outcome := o.remove(faults{})
	if !outcome.says("n3 (192.0.2.3) was not cleaned") || o.state == nil || len(o.server("n2").containers) > 0 {
		o.fail("the state is gone, or the other hosts were not cleaned")
	}
	o.bringBack(o.server("n3"))
	if !o.remove(faults{}).done() || o.state != nil {
		o.fail("the rerun did not finish")
	}
}

func TestRemovalErasesNothingWithoutItsSnapshot(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	outcome := o.remove(faults{LoseAt: 1})
	if o.expect(outcome, anything, "snapshot remove"); !outcome.says("--skip-snapshot") {
		o.fail("the way on is not named")
	}
}

func TestRemovalSurvivesACrashAtEachStep(t *testing.T) {
	t.Parallel()
	for step, crashed := 1, true; crashed; step++ {
		o := withCluster(t, "n1:ecw n2:w n3:w")
		crashed = o.remove(faults{Seed: uint64(step), CrashAt: step}).crashed
		o.request.SkipSnapshot = true
		if !o.remove(faults{}).done() || o.state != nil {
			o.fail("the rerun did not finish")
		}
		for _, h := range o.servers {
			if len(h.containers)+len(h.files) > 0 || h.wal != nil {
				o.fail("%s is not clean", h.name)
			}
		}
	}
}

func TestARestoreIsTriedAndTheOldDataSavedBeforeItIsCommitted(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	r, err := o.openRestore()
	if err != nil {
		t.Fatal(err)
	}
	o.expectDone(r.converge(), anything, "try-restore n1, snapshot restore, save restore-begun")
}

func TestAFailedTrialCommitsToNothing(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	before := o.state
	r, err := o.openRestore()
	if err != nil {
		t.Fatal(err)
	}
	o.server("n1").down = true
	if outcome := r.converge(); !outcome.says("run the command again") || !bytes.Equal(o.state, before) {
		o.fail("the state was saved, or the operator is not told that it was not")
	}
}

// withGoal plays a goal on what the operator sees now. Each step has its predicted effect, unless it is to fail.
func (o *operator) withGoal(goal plan.Goal, arrange func(*plan.World), failing string) (steps, problem string) {
	o.react()
	w := o.open(faults{}).world
	w.Request.Goal = goal
	arrange(w)
	var names []string
	if err := plan.Script(w, func(step plan.Step) error {
		if names = append(names, o.name(step)); o.name(step) == failing {
			return plan.ErrReplay
		}
		return w.Predict(step)
	}); err != nil {
		problem = err.Error()
	}
	return strings.Join(names, ", "), problem
}

func TestDefragmentation(t *testing.T) {
	t.Parallel()
	const all = "defragment n2, defragment n3, defragment n1"
	full := func(w *plan.World) {
		for _, h := range w.Hosts {
			h.Etcd.Alarms = []machine.EtcdAlarm{{MemberID: w.Hosts[1].Etcd.MemberID, Kind: plan.NoSpace}}
		}
	}
	tooLarge := func(w *plan.World) { w.Hosts[2].Etcd.SizeInUse = 3 << 30 }
	sick := func(w *plan.World) { w.Hosts[2].Etcd.Healthy = false }
	foreign := func(w *plan.World) { w.Hosts[2].Foreign = "another cluster's keys" }
	for name, c := range map[string]struct {
		arrange             func(*plan.World)
		failing, want, says string
	}{
		"the leader goes last":     {arrange: func(*plan.World) {}, want: all},
		"a space alarm":            {arrange: full, want: "compact, " + all + ", clear-alarm n2 NOSPACE"},
		"a failure stops it":       {full, "defragment n2", "compact, defragment n2", "stopped there"},
		"the data is too large":    {arrange: tooLarge, want: all, says: "n3 (192.0.2.3) still fills its quota"},
		"a member is unhealthy":    {arrange: sick, says: "could cost the quorum"},
		"a host is someone else's": {arrange: foreign, says: "another cluster's keys"},
	} {
		steps, problem := withCluster(t, three).withGoal(plan.GoalDefragment, c.arrange, c.failing)
		if steps != c.want || !strings.Contains(problem, c.says) || (problem == "") != (c.says == "") {
			t.Errorf("%s: did %q, and says %q", name, steps, problem)
		}
	}
}

func TestRecoveryCopiesEverySurvivor(t *testing.T) {
	t.Parallel()
	noQuorum := func(w *plan.World) {
		for _, h := range w.Hosts {
			h.Etcd.Healthy = false
		}
	}
	fromN2 := func(w *plan.World) { noQuorum(w); w.Request.RecoverFrom = map[string]bool{"192.0.2.2": true} }
	for name, c := range map[string]struct {
		arrange             func(*plan.World)
		failing, want, says string
	}{
		"all":            {arrange: noQuorum, want: "copy-data n1, copy-data n2, copy-data n3, keep-data"},
		"--from":         {arrange: fromN2, want: "copy-data n2, keep-data"},
		"a replay fails": {noQuorum, "copy-data n2", "copy-data n1, copy-data n2", "--accept-lost-writes"},
		"a quorum":       {arrange: func(*plan.World) {}, says: "nothing to recover"},
	} {
		steps, problem := withCluster(t, three).withGoal(plan.GoalRecover, c.arrange, c.failing)
		if steps != c.want || !strings.Contains(problem, c.says) || (problem == "") != (c.says == "") {
			t.Errorf("%s: did %q, and says %q", name, steps, problem)
		}
	}
}
