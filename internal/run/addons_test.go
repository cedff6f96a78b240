package run_test

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/run"
	"rke/internal/tools/plantest"
	"rke/templates"
)

func TestASettingThatLosesToAHandEditFailsTheRun(t *testing.T) {
	w, objects := plantest.Built(t), []string{"ConfigMap kube-system/coredns"}
	w.API.Addons[templates.DNS] = machine.Addon{Edited: objects, Conflicts: objects}
	delete(w.Hosts[1].Instances, machine.KubeProxy)
	err := run.Loop(t.Context(), w, &run.Predictor{World: w})
	if err == nil || !strings.Contains(err.Error(), objects[0]) || !w.Hosts[1].Has(machine.KubeProxy) {
		t.Errorf("got %v, want the conflict once all else is done", err)
	}
	w.Request.Overwrite = true
	if err := run.Loop(t.Context(), w, &run.Predictor{World: w}); err != nil {
		t.Errorf("with consent: %v", err)
	}
}

func TestTheUsersAddonsWaitForASystemAddonToGo(t *testing.T) {
	w, objects := plantest.Built(t), []string{"Deployment kube-system/coredns"}
	w.API.Addons[templates.DNS] = machine.Addon{Dropped: objects}
	w.API.Addons[templates.User] = machine.Addon{Changed: objects}
	e := &watched{Predictor: run.Predictor{World: w}}
	if err := run.Loop(t.Context(), w, e); err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(e.batches[0], func(s plan.Step) bool { return s.Name == templates.User }) {
		t.Errorf("both began at once: %v", e.batches[0])
	}
}
