package plan

import (
	"slices"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

func TestSomeoneElsesContainersAreNoComponents(t *testing.T) {
	t.Parallel()
	labelled := map[string]string{machine.NameLabel: machine.Kubelet}
	instances := map[string]machine.Instance{
		machine.Etcd:      {Container: machine.Container{Binds: []string{"/srv/etcd:/data"}}},
		machine.APIProxy:  {},
		machine.Kubelet:   {Container: machine.Container{Labels: labelled}},
		machine.Snapshots: {Container: machine.Container{Binds: []string{"/opt/rke/etc/kubernetes:/etc/kubernetes:z"}}},
		machine.Sidekick:  {},
	}
	strangers := DropStrangers(instances)
	slices.Sort(strangers)
	if !slices.Equal(strangers, []string{machine.Etcd, machine.APIProxy}) || len(instances) != 3 {
		t.Errorf("dropped %v and kept %v", strangers, instances)
	}
}

func TestCleaningSparesSomeoneElsesEtcd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*World, *Host)
		erased bool
	}{
		"a stranger's": {func(*World, *Host) {}, false},
		"a stranger's, with our log elsewhere": {func(w *World, _ *Host) {
			w.Config.Services.Etcd.ExtraArgs = map[string]string{"wal-dir": "/var/lib/rancher/etcd/wal"}
		}, false},
		"ours":          {func(w *World, _ *Host) { w.Record.Etcd.ClusterID = 9 }, true},
		"retired":       {func(w *World, _ *Host) { w.Record.Etcd.Retired = []record.ID{9} }, true},
		"an etcd host":  {func(_ *World, h *Host) { h.Node.Role = []string{config.RoleEtcd} }, true},
		"--clean-host":  {func(_ *World, h *Host) { h.Foreign = "another cluster's keys" }, true},
		"no state file": {func(w *World, _ *Host) { w.Record = record.Record{} }, true},
	} {
		w, h := &World{Config: &config.Cluster{}}, &Host{Prefix: "/"}
		w.Record.Keys.ServiceAccount.Key, w.Record.Etcd.ClusterID = "a key", 7
		h.Disk.WALs = map[string]machine.WAL{"/var/lib/etcd/member/wal": {ClusterID: 9}}
		c.change(w, h)
		var step Step
		cleanDetails(w, &step, h)
		if dirs := step.EtcdDirs; (len(dirs) > 0) != c.erased {
			t.Errorf("%s: erases %v", name, dirs)
		}
	}
}
