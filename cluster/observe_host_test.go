package cluster

import (
	"slices"
	"testing"

	"rke/internal/machine"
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
