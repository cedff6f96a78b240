package plan

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/templates"
)

func appliesIngress(change string) bool { return strings.HasPrefix(change, "Apply add-on ingress") }

func TestTraefikIsNotStartedOverAccessRulesThatItIgnores(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		recorded        string
		served, applies bool
	}{
		"a switch is refused":            {recorded: config.IngressNginx},
		"an install is held back":        {recorded: config.IngressTraefik},
		"one that runs gets its updates": {recorded: config.IngressTraefik, served: true, applies: true},
	} {
		r := newRollout(t, "v1.33.4")
		r.Record.Pinned.IngressProvider = test.recorded
		r.SetConfig(r.Config)
		r.API.Addons[templates.Ingress] = machine.Addon{
			Missing: []string{"an object"}, NotReady: "no pod",
			Open: machine.OpenIngresses{Names: []string{"shop/admin"}, Served: test.served},
		}
		changes, problem := r.play("")
		if !strings.Contains(problem, "shop/admin") || slices.ContainsFunc(changes, appliesIngress) != test.applies ||
			!test.applies && len(changes) > 0 || r.Record.Pinned.IngressProvider != test.recorded {
			t.Errorf("%s: got %q after %q", name, problem, changes)
		}
		if problems := strings.Join(r.Health().Problems, "\n"); !strings.Contains(problems, "shop/admin") {
			t.Errorf("%s: status says %q", name, problems)
		}
	}
}

func TestTraefiksPolicyWaitsForAPIServersThatKnowItsKind(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.29.15")
	r.want("v1.30.14")
	r.API.Addons[templates.Ingress] = machine.Addon{Missing: []string{"ValidatingAdmissionPolicy"}}
	changes := r.mustPlay()
	restartsAPI := func(change string) bool { return strings.HasPrefix(change, "Restart kube-apiserver") }
	i := slices.IndexFunc(changes, appliesIngress)
	if i < 0 || !slices.ContainsFunc(changes[:i], restartsAPI) || slices.ContainsFunc(changes[i:], restartsAPI) {
		t.Errorf("the changes are:\n%s", strings.Join(changes, "\n"))
	}
}
