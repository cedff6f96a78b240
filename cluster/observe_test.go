package cluster

import (
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// predictedCluster is a session that has seen a finished cluster of the all-role host n1 and the worker n2.
func predictedCluster(t *testing.T) *Session {
	t.Helper()
	file, _ := config.Parse([]byte(`nodes:
- {address: 192.0.2.1, hostname_override: n1, user: u, role: [etcd, controlplane, worker]}
- {address: 192.0.2.2, hostname_override: n2, user: u, role: [worker]}
`))
	s := fromFixture(Open(file, Options{Paths: config.PathsFor(filepath.Join(t.TempDir(), "cluster.yml"))}))
	t.Cleanup(s.Close)
	for _, h := range s.world.Hosts {
		h.Unreachable, h.Prefix, h.Instances, h.Problems = "", "/", map[string]machine.Instance{}, map[string]string{}
		h.Engine.ID, h.Disk.System.ContainerdPath = h.Name(), "/usr/bin/containerd"
	}
	s.world.API.Addons = map[string]machine.Addon{}
	s.world.SetConfig(s.world.Config)
	if err := s.predictRun(t.Context(), &Plan{}, false, nil); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestUpdateOnlyIsForWorkers(t *testing.T) {
	nodes := func(w *plan.World, change func(*machine.Node)) {
		for _, n := range w.API.Nodes {
			change(&n)
			w.API.SetNode(n)
		}
	}
	unlabel := func(n *machine.Node) { n.Labels = nil }
	for name, c := range map[string]struct {
		change func(*plan.World)
		want   string
	}{
		"all is well":     {func(*plan.World) {}, ""},
		"not ready":       {func(w *plan.World) { nodes(w, func(n *machine.Node) { n.Ready = false }) }, "n2"},
		"the API is down": {func(w *plan.World) { w.API = plan.API{} }, ""},
		"a new worker, with the API down": {func(w *plan.World) {
			w.API, w.Record.Config.Nodes = plan.API{}, w.Record.Config.Nodes[:1]
		}, "n2"},
		"labels": {func(w *plan.World) { nodes(w, unlabel) }, "n1 n2"},
		"labels, and a container is due": {func(w *plan.World) {
			nodes(w, unlabel)
			delete(w.Hosts[0].Instances, machine.Scheduler)
		}, "n2"},
		"half built": {func(w *plan.World) { w.API = plan.API{}; delete(w.Hosts[0].Instances, machine.Kubelet) }, "n1 n2"},
	} {
		s := predictedCluster(t)
		c.change(s.world)
		var got []string
		for _, h := range s.thawNewNodes() {
			got = append(got, h.Name())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: thawed %q, want %q", name, got, c.want)
		}
	}
}
