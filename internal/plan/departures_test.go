package plan

import (
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

// withoutUnseen deletes a host from the file that can no longer be read.
func withoutUnseen(t *testing.T, index int, mayBeAlive, ready bool) rollout {
	r := newRollout(t, "v1.33.4")
	file, h := *r.Config, r.Hosts[index]
	file.Nodes = append(file.Nodes[:index:index], file.Nodes[index+1:]...)
	*h = Host{Node: h.Node, Unreachable: "it cannot be read", MayBeAlive: mayBeAlive, Etcd: h.Etcd}
	r.API.SetNode(machine.Node{Name: h.Name(), Ready: ready})
	r.SetConfig(&file)
	return r
}

func TestADeletedHostThatShutsUsOutIsDrained(t *testing.T) {
	t.Parallel()
	r := withoutUnseen(t, 4, true, true)
	changes, problem := r.play("Drain node n5")
	if r.never(changes, "Delete node"); !strings.Contains(problem, "Drain node n5: it failed") ||
		!strings.Contains(strings.Join(r.Differences(), "\n"), "has not been removed") {
		t.Errorf("a blocked drain gives %q", problem)
	}
	r.inStages(r.mustPlay(), "Drain node n5", "Delete node n5")

	r = withoutUnseen(t, 2, true, true)
	changes = r.mustPlay()
	r.inStages(changes, "Drain node n3", "Remove n3 from etcd")
	r.inStages(changes, "Drain node n3", "Delete node n3")
}

func TestADeadHostIsNotDrained(t *testing.T) {
	t.Parallel()
	for _, r := range []rollout{withoutUnseen(t, 4, false, true), withoutUnseen(t, 4, true, false)} {
		changes := r.mustPlay()
		r.inStages(changes, "Delete node n5")
		r.never(changes, "Drain")
	}
}
