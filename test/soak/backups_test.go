//go:build soak

package soak

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"rke/internal/pure/machine"
	"rke/test/harness"
)

// backupPair is a cluster of two etcd hosts.
type backupPair struct {
	*harness.Cluster
	first, second harness.Host
}

func TestBackupsOnTwoEtcdHosts(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	s := backupPair{first: lab.Host(1), second: lab.Host(2), Cluster: lab.Cluster(t, harness.Config{
		Nodes: slices.Concat(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Etcd, 2)), Extra: harness.NoPods,
	})}
	s.Up(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "a host whose Docker has no room fails the save", Play: s.failsOnFullDocker},
		harness.Scene{Name: "one full disk fails the save, but holds up no change", Play: s.goesOnPastFullDisk},
		harness.Scene{Name: "a failed replay stops a recovery", Play: s.stopsAtFailedReplay},
		harness.Scene{Name: "a host that leaves gets no snapshot", Play: s.sparesLeaver},
	)
}

// mountSmallDisk puts a small disk over a directory until the returned function is called.
func mountSmallDisk(t *testing.T, host harness.Host, dir, limit string) (undo func()) {
	t.Helper()
	host.Shell(t, "mkdir -p "+dir+"; mount -t tmpfs -o "+limit+" small "+dir)
	return func() { host.Run(t, "umount", "-l", dir) }
}

func (s backupPair) failsOnFullDocker(t *testing.T) {
	defer mountSmallDisk(t, s.second, "/var/lib/docker/containers", "nr_inodes=1")()
	s.Try(t, "etcd", "snapshot-save", "--name", "unread").MustFail(t, "snapshot on node2", "no space left")
	s.first.Run(t, "test", "-s", machine.SnapshotDir+"/unread.zip")
}

func (s backupPair) goesOnPastFullDisk(t *testing.T) {
	defer mountSmallDisk(t, s.second, machine.SnapshotDir, "size=100m")()
	s.Try(t, "etcd", "snapshot-save", "--name", "half").MustFail(t, "snapshot on node2", "must stay free")
	s.first.Run(t, "test", "-s", machine.SnapshotDir+"/half.zip")

	s.SetExtra(t, s.Config.Extra+"services: {etcd: {extra_args: {snapshot-count: 9000}}}\n")
	undo := mountSmallDisk(t, s.first, machine.SnapshotDir, "size=100m")
	before := s.Containers(t)
	s.Try(t, "up").MustFail(t, "could be kept nowhere")
	before.CheckChanged(t, s.Containers(t))
	undo()
	s.Up(t).Says(t, "fewer copies", "on node1 (10.77.0.11) at "+machine.SnapshotDir+"/rke_before_change_")
}

func (s backupPair) stopsAtFailedReplay(t *testing.T) {
	s.AwaitKubectl(t, "created", "create", "configmap", "acknowledged")
	s.second.Stop(t)
	s.Try(t, "etcd", "snapshot-save", "--name", "one-down").Must(t, "[one-down], but not on node2")
	s.second.Wipe(t)
	harness.Eventually(t, "the quorum to go", func() error {
		if status := s.Try(t, "etcd", "status"); !strings.Contains(status.Output, "no quorum") {
			return errors.New(status.Output)
		}
		return nil
	})
	defer mountSmallDisk(t, s.first, "/var/lib/etcd/recover.tmp", "size=1m")()
	etcd, state := s.Containers(t)["node1/etcd"], s.ReadFile(t, "cluster.rkestate")
	s.Try(t, "etcd", "recover", "--force").MustFail(t, "recover.tmp", "Nothing was changed", "--accept-lost-writes")
	if s.Containers(t)["node1/etcd"] != etcd || s.ReadFile(t, "cluster.rkestate") != state {
		t.Fatal("the survivor's etcd or the state file changed")
	}
	s.RKE(t, "etcd", "recover", "--force", "--accept-lost-writes").Says(t, "may lack the last writes")
	s.Kubectl(t, "get", "configmap", "acknowledged")
}

func (s backupPair) sparesLeaver(t *testing.T) {
	s.SetNodes(t, harness.Nodes(harness.AllRoles, 1))
	s.Up(t).Says(t, "on node1 (10.77.0.11) at "+machine.SnapshotDir+"/rke_before_change_")
	if left := s.second.Shell(t, "find /opt -name 'rke_before_change_*'"); left != "" {
		t.Errorf("the host that left has %s", left)
	}
}
