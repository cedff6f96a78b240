package report

import (
	"strings"
	"testing"
)

func TestAPlanMarksWhatANewRKEBrings(t *testing.T) {
	printed := func(changes ...Change) string {
		var out strings.Builder
		if err := (&Plan{Changes: changes}).Print(&out, false); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	edit := Change{Host: "n1", Description: "Restart kube-scheduler on n1", Reason: "--v changed"}
	upgrade := Change{Description: "Restart kubelet on n1", Reason: "its binds changed", FromRKE: true}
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

func TestATakeoversPlanLeadsWithWhatChangesForTheUser(t *testing.T) {
	var out strings.Builder
	p := Plan{Changes: []Change{{Host: "n1", Description: "Drain node n1"}}, Takeover: []string{"Pods restart once"}}
	if err := p.Print(&out, false); err != nil {
		t.Fatal(err)
	}
	if lead, _, _ := strings.Cut(out.String(), "Summary"); !strings.Contains(lead, "Pods restart once") {
		t.Errorf("the plan is:\n%s", out.String())
	}
}
