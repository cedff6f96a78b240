package plan

import (
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

func TestUpdateOnlyIsForWorkers(t *testing.T) {
	t.Parallel()
	nodes := func(w *World, change func(*machine.Node)) {
		for _, n := range w.API.Nodes {
			change(&n)
			w.API.SetNode(n)
		}
	}
	unlabel := func(n *machine.Node) { n.Labels = nil }
	for name, c := range map[string]struct {
		change func(*World)
		want   string
	}{
		"all is well":     {func(*World) {}, ""},
		"not ready":       {func(w *World) { nodes(w, func(n *machine.Node) { n.Ready = false }) }, "n4 n5"},
		"the API is down": {func(w *World) { w.API = API{} }, ""},
		"a new worker, with the API down": {func(w *World) {
			w.API, w.Record.Config.Nodes = API{}, w.Record.Config.Nodes[:4]
		}, "n5"},
		"labels": {func(w *World) { nodes(w, unlabel) }, "n1 n2 n3 n4 n5"},
		"labels, and a container is due": {func(w *World) {
			nodes(w, unlabel)
			delete(w.Hosts[0].Instances, machine.Scheduler)
		}, "n2 n3 n4 n5"},
		"half built": {
			func(w *World) { w.API = API{}; delete(w.Hosts[0].Instances, machine.Kubelet) }, "n1 n2 n3 n4 n5",
		},
	} {
		w := newRollout(t, "v1.34.3").World
		c.change(w)
		var got []string
		for _, h := range w.IncludeNewNodes() {
			got = append(got, h.Name())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: included %q, want %q", name, got, c.want)
		}
	}
}
