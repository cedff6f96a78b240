package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"rke/internal/plan"
)

// verdict ends a scene at its first failure, without failing the test.
type verdict string

func (verdict) Fatalf(format string, args ...any) { panic(verdict(fmt.Sprintf(format, args...))) }

// failureOf returns why the model fails a scene, or "".
func failureOf(o *operator, scene func()) (failure string) {
	o.t = verdict("")
	defer func() {
		switch v := recover().(type) {
		case nil:
		case verdict:
			_, failure, _ = strings.Cut(string(v), "FAILED: ")
		default:
			panic(v)
		}
	}()
	scene()
	return ""
}

func (o *operator) mustChangeNothing() {
	before := o.fingerprint()
	if o.open(faults{}).converge(); o.fingerprint() != before {
		o.fail("a mistake changed the cluster")
	}
}

func TestEachGateIsNeeded(t *testing.T) {
	t.Parallel()
	edit := func(key string) func(*operator) {
		return func(o *operator) {
			o.edit(key, sampledNode)
			o.convergesAfterEdit(key, faults{Seed: 1})
		}
	}
	for name, c := range map[string]struct {
		gate  plan.Gate
		scene func(*operator)
		fails string
	}{
		"ownership": {plan.OwnershipGate, func(o *operator) {
			o.file.name, o.file.nodes = "staging", []string{"n1:ecw", "n6:ecw"}
			o.mustChangeNothing()
		}, "a mistake changed the cluster"},
		"intent": {plan.IntentGate, func(o *operator) {
			o.file.set("services.kubelet.extra_binds", "['/a:/a']")
			o.mustFinish(faults{})
			o.file.settings = map[string]string{"servcies.kubelet.extra_binds": "['/a:/a']"}
			o.mustChangeNothing()
		}, "a mistake changed the cluster"},
		"the budget of nodes":       {plan.BudgetGate, edit("services.containerd.root"), "over the budget"},
		"the budget of API servers": {plan.BudgetGate, edit("services.kube-api.extra_args"), "over the budget"},
	} {
		t.Run(name, func(t *testing.T) {
			c.scene(withCluster(t, three))
			o := withCluster(t, three)
			o.gateOff = c.gate
			if failure := failureOf(o, func() { c.scene(o) }); !strings.Contains(failure, c.fails) {
				t.Errorf("without the gate the model should say %q, and says %q", c.fails, failure)
			}
		})
	}
}
