package plan_test

import (
	"slices"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func TestNoRuleDeletesAKubeletThatHoldsVolumeData(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*operator){
		"new flags":       func(o *operator) { o.file.args["kubelet"] = "v: 3" },
		"an upgrade":      func(o *operator) { upgrade(nil, o) },
		"it has stopped":  func(o *operator) { o.server("n2").containers[machine.Kubelet].life = exited },
		"its host leaves": func(o *operator) { o.file.nodes = o.file.nodes[:1] },
		"orphaned pods":   func(o *operator) { o.server("n2").orphanPods = true },
		"a restore":       func(o *operator) { o.file.args["kubelet"] = "v: 3"; o.beginRestore() },
	} {
		t.Run(name, func(t *testing.T) {
			o := withCluster(t, "n1:ecw n2:w")
			kubelet := o.server("n2").containers[machine.Kubelet].id
			edit(o)
			open := func() *run {
				r := o.open(faults{})
				r.world.Host("192.0.2.2").Stranded = machine.Stranded{
					Container: kubelet, Dirs: []string{"/opt/volumes"}, Pods: []string{"shop/db-0"},
				}
				return r
			}
			outcome := open().converge()
			if now := o.server("n2").containers[machine.Kubelet]; now == nil || now.id != kubelet {
				o.fail("the container is gone")
			}
			for _, text := range []string{"/opt/volumes", "shop/db-0", "--move-kubelet-data"} {
				if !outcome.says(text) {
					o.fail("the operator is not told of %s", text)
				}
			}
			o.request.MoveKubeletData = map[string]bool{"192.0.2.2": true}
			outcome = open().converge()
			isMove := func(s plan.Step) bool { return s.Kind == plan.MoveKubeletData }
			if !outcome.done() || !slices.ContainsFunc(outcome.changes, isMove) {
				o.fail("the data was not moved")
			}
		})
	}
}
