package machine

import (
	"slices"
	"testing"
)

func TestNodeLosesOnlyWhatRKESet(t *testing.T) {
	const worker = "node-role.kubernetes.io/worker"
	byHand := Taint{Key: "gpu", Effect: "NoExecute"}
	node := Node{NodeMeta: NodeMeta{Labels: map[string]string{"hand": "1", worker: "true"}, Taints: []Taint{byHand}}}
	first := NodeMeta{
		Labels: map[string]string{"zone": "a", worker: "true"},
		Taints: []Taint{{Key: "gpu", Value: "1", Effect: "NoSchedule"}},
	}
	if node.Matches(first) {
		t.Fatal("a node without the wanted label matches")
	}
	node.NodeMeta = node.With(first)
	if !node.Matches(first) || node.Matches(NodeMeta{}) {
		t.Fatalf("after a sync: %+v", node)
	}
	got := node.With(NodeMeta{})
	if len(got.Labels) != 1 || got.Labels["hand"] != "1" || !slices.Equal(got.Taints, []Taint{byHand}) ||
		len(got.Annotations) != 0 {
		t.Errorf("after dropping everything: %+v", got)
	}
}

func TestTheControlPlaneLabelKeepsAValueThatSomeoneElseGaveIt(t *testing.T) {
	want := NodeMeta{Labels: map[string]string{ControlPlaneLabel: ""}}
	theirs := NodeMeta{Labels: map[string]string{ControlPlaneLabel: "true"}}
	if got := theirs.With(want).With(want).Labels[ControlPlaneLabel]; got != "true" {
		t.Errorf("it became %q", got)
	}
	ours := NodeMeta{}.With(want)
	_, has := ours.Labels[ControlPlaneLabel]
	if _, kept := ours.With(NodeMeta{}).Labels[ControlPlaneLabel]; !has || kept {
		t.Errorf("it was set: %t, and outlasts the role: %t", has, kept)
	}
}
