package plan

import (
	"strings"
	"testing"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

const oneNode = "nodes: [{address: 10.0.0.1, hostname_override: one, user: me, role: [controlplane, etcd, worker]}]"

// worldInHealth is one all-role host on which everything works.
func worldInHealth(t *testing.T) (*World, *Host) {
	t.Helper()
	file, _ := config.Parse([]byte(oneNode))
	resolved, err := file.Resolve(config.Pinned{})
	if err != nil {
		t.Fatal(err)
	}
	w := &World{Now: time.Now()}
	keys, err := pki.New(false, w.Now)
	if err != nil {
		t.Fatal(err)
	}
	w.Record = record.Record{Keys: keys, Pinned: resolved.Pinned()}
	w.Record.Etcd = record.Etcd{Stage: record.Formed, ClusterID: 7}
	w.SetConfig(resolved)
	h := w.Hosts[0]
	h.Unreachable, h.Prefix, h.Instances = "", "/", map[string]machine.Instance{}
	w.Render(h)
	outdated := machine.Container{Labels: map[string]string{machine.SpecLabel: "outdated"}}
	for name := range h.Want.Components {
		h.Instances[name] = machine.Instance{Running: true, Container: outdated}
	}
	members := []machine.EtcdMember{{ID: 1, PeerURL: "https://10.0.0.1:2380"}}
	h.SetEtcd(machine.EtcdStatus{Healthy: true, ClusterID: 7, MemberID: 1, Leader: 1, Members: members})
	w.API = API{Known: true, Nodes: map[string]machine.Node{"one": {Ready: true}}}
	w.API.Addons = map[string]machine.Addon{"dns": {Changed: []string{"ConfigMap"}}}
	return w, h
}

func TestHealth(t *testing.T) {
	for name, situation := range map[string]struct {
		stage   func(*World, *Host)
		problem string
	}{
		"drift is no illness": {func(*World, *Host) {}, ""},
		"nor is being RKE1's": {func(w *World, h *Host) {
			w.Record.FromRKE1, w.API.Addons["metrics"] = true, machine.Addon{NotReady: "ours is missing"}
			delete(h.Instances, machine.Containerd)
			h.Instances[machine.Kubelet] = machine.Instance{Running: true}
			h.Instances[machine.Sidekick] = machine.Instance{}
		}, ""},
		"a missing component": {func(_ *World, h *Host) {
			delete(h.Instances, machine.Containerd)
		}, "containerd on one: it is missing"},
		"a failing probe": {func(_ *World, h *Host) {
			h.Problems[machine.Scheduler] = "refused"
		}, "kube-scheduler on one: refused"},
		"a host that is down": {func(_ *World, h *Host) {
			h.Unreachable = "timed out"
		}, "cannot be read: timed out"},
		"no quorum": {func(_ *World, h *Host) {
			h.SetEtcd(machine.EtcdStatus{})
		}, "has a quorum"},
		"an alarm": {func(_ *World, h *Host) {
			h.Etcd.Alarms = []machine.EtcdAlarm{{MemberID: 1, Kind: "NOSPACE"}}
		}, "a NOSPACE alarm on one (10.0.0.1)"},
		"a Node not Ready": {func(w *World, _ *Host) {
			w.API.Nodes["one"] = machine.Node{NotReadyReason: "no CNI"}
		}, "not Ready: no CNI"},
		"an add-on down": {func(w *World, _ *Host) {
			w.API.Addons["dns"] = machine.Addon{NotReady: "no pod"}
		}, "add-on dns: no pod"},
		"an expired CA": {func(w *World, _ *Host) {
			w.Now = w.Now.AddDate(200, 0, 0)
		}, "kube-ca of the state file expired"},
	} {
		t.Run(name, func(t *testing.T) {
			w, h := worldInHealth(t)
			situation.stage(w, h)
			health := w.Health()
			got := strings.Join(health.Problems, "\n")
			if health.Healthy != (situation.problem == "") || !strings.Contains(got, situation.problem) {
				t.Errorf("healthy: %v, with the problems %q; want %q", health.Healthy, got, situation.problem)
			}
		})
	}
}
