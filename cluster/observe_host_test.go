package cluster

import (
	"errors"
	"slices"
	"testing"

	"rke/hosts"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

func TestSomeoneElsesContainersAreNoComponents(t *testing.T) {
	instances := map[string]machine.Instance{
		machine.Etcd:      {Container: machine.Container{Binds: []string{"/srv/etcd:/data"}}},
		machine.APIProxy:  {},
		machine.Kubelet:   {Container: machine.Container{Labels: map[string]string{machine.NameLabel: machine.Kubelet}}},
		machine.Snapshots: {Container: machine.Container{Binds: []string{"/opt/rke/etc/kubernetes:/etc/kubernetes:z"}}},
		machine.Sidekick:  {},
	}
	strangers := dropStrangers(instances)
	if slices.Sort(strangers); !slices.Equal(strangers, []string{machine.Etcd, machine.APIProxy}) || len(instances) != 3 {
		t.Errorf("dropped %v and kept %v", strangers, instances)
	}
}

func TestOnlySilenceMeansThatAHostIsDead(t *testing.T) {
	r := hostReader{fleet: &fleet{}}
	for cause, want := range map[hosts.Cause]bool{
		hosts.TimedOut: false, hosts.NameNotFound: false, hosts.TunnelBroken: false,
		hosts.BadKey: true, hosts.LoginRefused: true, hosts.HostKeyChanged: true, hosts.DockerAbsent: true, hosts.PortClosed: true,
	} {
		if got := r.mayBeAlive(&hosts.Error{Cause: cause}); got != want {
			t.Errorf("%s: got %t", cause, got)
		}
	}
	if !r.mayBeAlive(errors.New("the helper image cannot be pulled")) {
		t.Error("a host whose Docker answers passes for dead")
	}
}

func TestCleaningSparesSomeoneElsesEtcd(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*plan.World, *plan.Host)
		erased bool
	}{
		"a stranger's": {func(*plan.World, *plan.Host) {}, false},
		"a stranger's, with our log elsewhere": {func(w *plan.World, _ *plan.Host) {
			w.Config.Services.Etcd.ExtraArgs = map[string]string{"wal-dir": "/var/lib/rancher/etcd/wal"}
		}, false},
		"ours":          {func(w *plan.World, _ *plan.Host) { w.Record.Etcd.ClusterID = 9 }, true},
		"retired":       {func(w *plan.World, _ *plan.Host) { w.Record.Etcd.Retired = []record.ID{9} }, true},
		"an etcd host":  {func(_ *plan.World, h *plan.Host) { h.Node.Role = []string{config.RoleEtcd} }, true},
		"--clean-host":  {func(_ *plan.World, h *plan.Host) { h.Foreign = "another cluster's keys" }, true},
		"no state file": {func(w *plan.World, _ *plan.Host) { w.Record = record.Record{} }, true},
	} {
		w, h := &plan.World{Config: &config.Cluster{}}, &plan.Host{Prefix: "/"}
		w.Record.Keys.ServiceAccount.Key, w.Record.Etcd.ClusterID = "a key", 7
		h.Disk.WALs = map[string]machine.WAL{"/var/lib/etcd/member/wal": {ClusterID: 9}}
		c.change(w, h)
		if dirs := (&Session{world: w}).cleanup(h).Etcd; (len(dirs) > 0) != c.erased {
			t.Errorf("%s: erases %v", name, dirs)
		}
	}
}
