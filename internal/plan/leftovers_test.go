package plan

import (
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

func TestAMemberThatWasNotAskedIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.33.4")
	r.Config.Nodes[2].Role = []string{config.RoleWorker}
	r.SetConfig(r.Config)
	r.limit("n1")
	skipped := r.Host("192.0.2.3")
	skipped.Skipped, skipped.Etcd = true, machine.EtcdStatus{}
	changes, problem := r.play("")
	if r.never(changes, "Remove n3 from etcd"); !strings.Contains(problem, "without --limit") {
		t.Errorf("got %q", problem)
	}
}

func TestAFailedChangeThatIsStillNeededFailsTheRun(t *testing.T) {
	t.Parallel()
	for _, failing := range []string{"Delete node n5", "Copy the state to n2"} {
		r := newRollout(t, "v1.33.4")
		file := *r.Config
		file.Nodes = file.Nodes[:4]
		r.SetConfig(&file)
		if _, problem := r.play(failing); problem == "" {
			t.Errorf("%q failed unnoticed", failing)
		}
		r.inStages(r.mustPlay(), failing)
	}
}

func TestSomeoneElsesContainerIsNotReplaced(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.33.4")
	taken, unaffected := r.Host("192.0.2.4"), r.Host("192.0.2.5")
	delete(taken.Instances, machine.APIProxy)
	taken.Strangers, unaffected.Strangers = []string{machine.APIProxy}, []string{machine.Etcd}
	r.SetConfig(r.Config)
	changes, problem := r.play("")
	blamed := strings.Contains(problem, "container nginx-proxy is not rke's")
	if len(changes) > 0 || !blamed || strings.Contains(problem, "n5") {
		t.Errorf("got %q after %q", problem, changes)
	}
}
