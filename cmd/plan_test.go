package cmd

import (
	"strings"
	"testing"

	"rke/cluster"
)

func TestAPlanMarksWhatANewRKEBrings(t *testing.T) {
	printed := func(changes ...cluster.Change) string {
		var out strings.Builder
		if err := printPlan(&out, cluster.Plan{Changes: changes}); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	edit := cluster.Change{Host: "n1", Description: "Restart kube-scheduler on n1", Reason: "--v changed"}
	upgrade := cluster.Change{Description: "Restart kubelet on n1", Reason: "its binds changed", FromRKE: true}
	text := printed(edit, upgrade)
	for _, want := range []string{"--v changed\n", "its binds changed [new rke]\n", "2 step(s).\n1 of them, marked"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if text := printed(edit); strings.Contains(text, "new rke") {
		t.Errorf("an edit alone gives:\n%s", text)
	}
}
