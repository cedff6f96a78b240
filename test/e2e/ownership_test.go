//go:build linux && e2e

package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

// ownershipStory is production on hosts 1 and 2, and an operator who has host 3 to spare.
type ownershipStory struct {
	*harness.Cluster
	rehearsal, lastMonth *harness.Cluster
}

func TestOperatorsMistakes(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	nodes := slices.Concat(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2))
	config := harness.Config{Nodes: nodes, Extra: harness.NoPods + "cluster_name: production"}
	s := &ownershipStory{Cluster: lab.Cluster(t, config)}
	s.Up(t)
	s.Kubectl(t, "create", "configmap", "early")
	s.RKE(t, "etcd", "snapshot-save", "--name", "nightly")
	s.Kubectl(t, "create", "configmap", "late")
	s.lastMonth = s.Copy(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "a rehearsal's file has a production address", Play: s.rehearsesOnProduction},
		harness.Scene{Name: "a rehearsal and production are mixed up", Play: s.mixesHosts},
		harness.Scene{Name: "the rehearsal's host joins production", Play: s.addsRehearsalHost},
		harness.Scene{Name: "an old or copied directory", Play: s.usesOtherDirectories},
		harness.Scene{Name: "a host with a local volume is to leave", Play: s.namesLocalVolumes},
		harness.Scene{Name: "remove asks and keeps a snapshot", Play: s.removes},
	)
}

func (s *ownershipStory) refuses(t *testing.T, c *harness.Cluster, says string, commands ...string) {
	t.Helper()
	s.CheckUntouched(t, []int{1, 2}, func() {
		for _, command := range commands {
			c.Try(t, strings.Fields(command)...).MustFail(t, says)
		}
	})
}

const restoreNightly = "etcd snapshot-restore --name nightly.zip"

func (s *ownershipStory) withSnapshot(t *testing.T, c *harness.Cluster) *harness.Cluster {
	c.WriteFile(t, "nightly.zip", s.Lab.Host(1).ReadFile(t, harness.SnapshotDir+"nightly.zip"))
	return c
}

func (s *ownershipStory) rehearsesOnProduction(t *testing.T) {
	s.rehearsal = s.withSnapshot(t, s.Lab.Workspace(t))
	s.rehearsal.Config = s.Config
	copied := s.withSnapshot(t, s.Copy(t))
	for i, node := range s.Config.Nodes {
		for _, c := range []*harness.Cluster{s.rehearsal, copied} {
			c.SetNodes(t, harness.Nodes(harness.AllRoles, 3), []harness.Node{node})
		}
		name, leftOut := s.Lab.Host(node.Host).Name(), s.Lab.Host(s.Config.Nodes[1-i].Host).Address()
		s.refuses(t, s.rehearsal, "--take-host "+name, restoreNightly)
		s.refuses(t, s.rehearsal, "To remove that cluster", "remove --force")
		s.refuses(t, copied, "--clean-host "+leftOut, restoreNightly, "remove --force")
	}
	s.Lab.Host(3).CheckCleaned(t)
}

func (s *ownershipStory) mixesHosts(t *testing.T) {
	spare := harness.Nodes(harness.AllRoles, 3)
	s.rehearsal.SetNodes(t, spare)
	s.CheckUntouched(t, []int{1, 2}, func() { s.rehearsal.RKE(t, strings.Fields(restoreNightly)...) })
	s.rehearsal.Kubectl(t, "get", "configmap", "early")

	s.rehearsal.SetNodes(t, spare, harness.Nodes(harness.Worker, 2))
	s.refuses(t, s.rehearsal, "node2", "up", "remove --force", restoreNightly)
	stateless := s.Lab.Workspace(t)
	stateless.WriteConfig(t, harness.Config{Nodes: slices.Concat(s.Config.Nodes, spare)})
	s.refuses(t, stateless, "To remove that cluster", "remove --force")
	s.refuses(t, stateless, "different clusters", "util get-state-file")
	s.Lab.CheckEtcd(t, 3)
}

func (s *ownershipStory) addsRehearsalHost(t *testing.T) {
	state := s.ReadFile(t, "cluster.rkestate")
	s.SetNodes(t, s.Config.Nodes, harness.Nodes(harness.ControlPlane+", "+harness.Worker, 3))
	s.refuses(t, s.Cluster, "--clean-host node3", "up", "plan", "etcd defrag")
	s.RKE(t, "etcd", "snapshot-save", "--name", "in-spite-of-it")
	if s.ReadFile(t, "cluster.rkestate") != state {
		t.Fatal("the rehearsal's state was taken up")
	}
	s.rehearsal.SetNodes(t, harness.Nodes(harness.AllRoles, 3))
	s.rehearsal.RKE(t, "etcd", "snapshot-save", "--name", "rehearsed")
	s.UpAsPlanned(t, "--clean-host", "node3")
	s.Lab.Host(3).CheckNoCopyOfEtcd(t)
	if _, err := s.Lab.Host(1).Try("test", "-e", harness.SnapshotDir+"rehearsed.zip"); err == nil {
		t.Error("the other cluster's snapshot was moved to this one")
	}
	s.CheckRegistered(t)
	s.Via(3).Kubectl(t, "get", "configmap", "late")
}

func (s *ownershipStory) usesOtherDirectories(t *testing.T) {
	before := s.Containers(t)
	// The second run would pass if the first had refreshed the state file.
	s.refuses(t, s.lastMonth, "would erase node3", "up", "up", "remove --force")

	staging := s.Copy(t)
	staging.WriteConfig(t, harness.AllRolesOn(harness.NoPods+"cluster_name: staging", 1))
	s.refuses(t, staging, "and leaves out node2", "up", "remove --force")
	before.CheckChanged(t, s.Containers(t))
}

const pinnedVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: orders}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  local: {path: /mnt/orders}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node2]}]}]}
`

func (s *ownershipStory) namesLocalVolumes(t *testing.T) {
	s.Apply(t, "default", pinnedVolume)
	c := s.Copy(t)
	c.SetNodes(t, s.Config.Nodes[:1], s.Config.Nodes[2:])
	c.RKE(t, "plan").Says(t, "node2 (10.77.0.12) leaves with the local volume orders in /mnt/orders")
	c.SetNodes(t, s.Config.Nodes[:2])
	if plan := c.RKE(t, "plan"); strings.Contains(plan.Output, "orders") {
		t.Error("the volume is named, though its host stays")
	}
}

// removes has no state file, but a cluster.yml that lists just the cluster's hosts.
func (s *ownershipStory) removes(t *testing.T) {
	harness.NoError(t, os.Remove(s.Path("cluster.rkestate")))
	answer := func(word string) harness.Result {
		const hosts = "node1 (10.77.0.11), node2 (10.77.0.12), node3 (10.77.0.13)"
		return s.Answer(t, word, "remove").Must(t, `cluster "production"`, hosts)
	}
	s.CheckUntouched(t, []int{1, 2, 3}, func() { answer("n") })
	removal := answer("y").Says(t, "Snapshots are kept in /opt/rke/etcd-snapshots on node1 (10.77.0.11)")
	name := regexp.MustCompile(`--name (rke_before_remove_[^Z]+Z)`).FindStringSubmatch(removal.Output)
	if name == nil {
		t.Fatal("remove does not say where its snapshot is")
	}
	for host := 1; host <= 3; host++ {
		s.Lab.Host(host).CheckRemoved(t)
	}
	s.Try(t, "etcd", "snapshot-verify", "--name", name[1]).Must(t, "can be restored")
}
