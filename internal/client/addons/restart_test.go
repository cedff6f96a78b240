package addons

import (
	"fmt"
	"testing"

	"rke/internal/pure/machine"
	"rke/templates"
)

const keptWorkload = `{"apiVersion": "apps/v1", "kind": "DaemonSet",
	"metadata": {"name": "canal", "namespace": "kube-system"},
"spec": {"selector": {"matchLabels": {"app": "canal"}}, "template": {"metadata": {"labels": {"app": "canal"}},
"spec": {"containers": [{"name": "node", "image": "calico:1"}]}}}}`

func TestRestartIsOncePerOccasionAndNoHandEdit(t *testing.T) {
	c := start(t)
	dns, kept := c.load(templates.DNS, "", Facts{}), templates.Addon{Name: templates.Network, Kept: true}
	c.settle(dns)
	c.create(keptWorkload)
	c.create(fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %[1]q}, "data": {%[1]q: %q}}`,
		"rke-network-plugin", keptWorkload))

	for workload, addon := range map[ref]templates.Addon{
		apps("Deployment", "coredns"): dns, apps("DaemonSet", "canal"): kept,
	} {
		for _, step := range []struct {
			occasion string
			restarts bool
		}{{"first", true}, {"first", false}, {"second", true}} {
			before := c.read(workload).GetGeneration()
			if err := c.Restart(t.Context(), addon, step.occasion, false); err != nil {
				t.Fatal(err)
			}
			if restarted := c.read(workload).GetGeneration() > before; restarted != step.restarts {
				t.Errorf("%s, %+v: restarted is %v", workload, step, restarted)
			}
		}
	}
	c.expect(dns, machine.Addon{})
}
