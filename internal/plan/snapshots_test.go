package plan_test

import (
	"strings"
	"testing"

	"filippo.io/age"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

var ageRecipient = func() string {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		panic(err)
	}
	return key.Recipient().String()
}()

func TestOnlyThisClustersNamedSnapshotsAreSpread(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	var w *plan.World
	steps, problem := o.withGoal(plan.GoalUp, func(world *plan.World) {
		w = world
		ours := machine.SnapshotFile{Name: "ours.zip", Named: true, Mark: machine.LineageMark(w.Record.Lineage)}
		rke1s := machine.SnapshotFile{Name: "rke1.zip", Named: true}
		w.Hosts[0].Disk.Snapshots = []machine.SnapshotFile{ours, rke1s}
		w.Hosts[1].Disk.Snapshots = []machine.SnapshotFile{
			ours, {Name: "scheduled.zip"}, {Name: "theirs.zip", Named: true, Mark: machine.LineageMark("other")},
		}
	}, "copy-snapshots n2")
	if got := w.Hosts[2].Disk.Snapshots; steps != "copy-snapshots n2, copy-snapshots n3" || len(got) != 2 ||
		problem != "" {
		o.fail("after %s, n3 has %v and the run says %q", steps, got, problem)
	}
}

func TestASnapshotIsDeletedEverywhereOrNowhere(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	ask := func(w *plan.World) {
		w.Request.Deletion = plan.Deletion{Name: "old", Hosts: []string{"192.0.2.1"}, Bucket: "s3://b/"}
	}
	if steps, problem := o.withGoal(plan.GoalDeleteSnapshot, ask, ""); problem != "" ||
		steps != "delete-snapshot n1 old, delete-snapshot old s3://b/" {
		o.fail("the steps were %s, and the run said %q", steps, problem)
	}
	if _, problem := o.withGoal(plan.GoalDeleteSnapshot, ask, "delete-snapshot n1 old"); problem == "" {
		o.fail("a copy was left, and the run ended well")
	}
	o.server("n3").down = true
	if steps, problem := o.withGoal(plan.GoalDeleteSnapshot, ask, ""); steps != "" || !strings.Contains(problem, "n3") {
		o.fail("with a host down the steps were %s, and the run said %q", steps, problem)
	}
}
