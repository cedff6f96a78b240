package plan

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/machine"
	"rke/templates"
)

func switchingIngress(t *testing.T, unhonoured ...string) rollout {
	r := newRollout(t, "v1.34.3")
	r.API.Addons[templates.Ingress] = machine.Addon{
		Missing: []string{"DaemonSet traefik"}, Dropped: []string{"DaemonSet nginx"},
		Switch: machine.IngressSwitch{Nodes: []string{"n4", "n1", "n2"}, Unhonoured: unhonoured},
	}
	return r
}

func TestASwitchThatLosesASettingNeedsConsent(t *testing.T) {
	t.Parallel()
	const loss = "Ingress shop/web: mirror-target"
	for name, test := range map[string]struct {
		request Request
		goes    bool
	}{
		"none":                  {},
		"the flag":              {Request{SwitchIngress: true}, true},
		"a plan from before it": {request: Request{Reviewed: NewReviewed("plan.json", ClusterRef{}, nil)}},
	} {
		r := switchingIngress(t, loss)
		if test.request.Reviewed != nil {
			test.request.Reviewed.Cluster = r.ClusterRef()
		}
		if _, err := r.SetRequest(test.request); err != nil {
			t.Fatal(err)
		}
		changes, problem := r.play("")
		if test.goes != (len(changes) > 0) || test.goes == strings.Contains(problem, loss) {
			t.Errorf("%s: got %q after %q", name, problem, changes)
		}
	}
}

func TestTheIngressIsSwitchedANodeAtATime(t *testing.T) {
	t.Parallel()
	r := switchingIngress(t)
	changes, _ := r.play("Switch the ingress controller on n1")
	r.inStages(changes, "Apply add-on ingress", "Pull the add-ons' images", "controller on n4", "controller on n1")
	r.never(changes, "controller on n2")

	r.limit("n1")
	changes = r.mustPlay()
	r.inStages(changes, "controller on n1")
	r.never(changes, "controller on n2", "Apply add-on")

	r.limit()
	r.inStages(r.mustPlay(), "controller on n2", "no longer wanted: DaemonSet nginx")
}

func TestAHostWithoutSSHKeepsItsIngressWhileItsNodeIsReady(t *testing.T) {
	t.Parallel()
	r := switchingIngress(t)
	r.Hosts[3].Unreachable = "no key fits"
	r.play("")
	if a := r.API.Addons[templates.Ingress]; len(a.Dropped) == 0 || !slices.Equal(a.Switch.Nodes, []string{"n4"}) {
		t.Errorf("the run leaves %+v", a)
	}
}
