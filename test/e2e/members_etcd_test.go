//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// membersEtcdStory has its one API server on host 2, while etcd moves about.
type membersEtcdStory struct {
	*harness.Cluster
	etcdID uint64
}

func TestMembersComeAndGo(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 4)
	s := membersEtcdStory{Cluster: lab.Cluster(t, harness.AllRolesOn(harness.NoPods, 2))}
	s.Up(t)
	s.etcdID = lab.CheckEtcd(t, 2).ID
	harness.PlayScenes(t,
		harness.Scene{Name: "from one to three", Play: s.grow},
		harness.Scene{Name: "a worker joins while a listed node is down", Play: s.runWithNodeDown},
		harness.Scene{Name: "the dead node is swapped", Play: s.swapDeadNode},
		harness.Scene{Name: "the dead node comes back", Play: s.reviveDeadNode},
		harness.Scene{Name: "one other host replaces all three", Play: s.replaceAll},
		harness.Scene{Name: "quorum is lost", Play: s.loseQuorum},
	)
}

// change runs `up` on these nodes with a client writing.
func (s membersEtcdStory) change(t *testing.T, nodes ...[]harness.Node) harness.Result {
	writer := s.StartWriter(t, 2)
	s.SetNodes(t, nodes...)
	result := s.UpAsPlanned(t)
	writer.Check(t)
	if id := s.Lab.CheckEtcd(t, s.Hosts(harness.Etcd)...).ID; id != s.etcdID {
		t.Errorf("etcd was cluster %x and is %x", s.etcdID, id)
	}
	s.CheckRegistered(t)
	return result
}

func (s membersEtcdStory) grow(t *testing.T) {
	s.change(t, harness.Nodes(harness.AllRoles, 2), harness.Nodes("etcd, worker", 1), harness.Nodes(harness.Etcd, 3))
}

func (s membersEtcdStory) runWithNodeDown(t *testing.T) {
	s.Lab.Host(1).Stop(t)
	s.AwaitKubectl(t, "node1", "get", "nodes")
	before := s.Lab.Containers(t, 2, 3)
	s.SetNodes(t, s.Config.Nodes, harness.Nodes(harness.Worker, 4))

	s.Try(t, "up", "--ssh-wait", "0s").
		MustFail(t, "node1 (10.77.0.11) is down and was not evicted", "delete it from cluster.yml")
	s.CheckRegistered(t)
	before.CheckKept(t, s.Lab.Containers(t, 2, 3),
		"etcd", "kube-apiserver", "nginx-proxy", "containerd", "kubelet", "kube-proxy")
	members := s.Lab.Host(2).Run(t, "docker", "exec", "etcd", "etcdctl", "member", "list")
	if !strings.Contains(members, "10.77.0.11") {
		t.Errorf("node1 was evicted from etcd:\n%s", members)
	}
}

func (s membersEtcdStory) swapDeadNode(t *testing.T) {
	s.change(t, harness.Nodes(harness.AllRoles, 2), harness.Nodes(harness.Etcd, 3), harness.Nodes("etcd, worker", 4)).
		Says(t, "is not cleaned", "To revoke its keys")
}

func (s membersEtcdStory) reviveDeadNode(t *testing.T) {
	dead := s.Lab.Host(1)
	dead.Start(t)
	s.AwaitKubectl(t, "node1", "get", "node", "node1")
	s.Lab.CheckEtcd(t, 2, 3, 4)

	s.Up(t).Says(t, "Clean node1", "Forget node1")
	dead.CheckCleaned(t)
	s.CheckRegistered(t)
}

func (s membersEtcdStory) replaceAll(t *testing.T) {
	const file = harness.SnapshotDir + "precious.zip"
	s.RKE(t, "etcd", "snapshot-save", "--name", "precious")
	s.Lab.Host(2).Run(t, "rm", file)
	s.Lab.Host(4).Run(t, "rm", file)
	onlyCopy := s.Lab.Host(3).Run(t, "sha256sum", file)

	s.change(t, harness.Nodes(harness.Etcd, 1), harness.Nodes("controlplane, worker", 2),
		harness.Nodes(harness.Worker, 4)).
		Says(t, "no redundancy")
	s.Lab.Host(3).CheckCleaned(t)
	s.Lab.Host(2).CheckNoCopyOfEtcd(t)
	s.Lab.Host(4).CheckNoCopyOfEtcd(t)
	expectText(t, "the snapshot that only a leaver had", s.Lab.Host(1).Run(t, "sha256sum", file), onlyCopy)
}

// loseQuorum leaves every etcd disk empty, where founding anew would hide the loss.
func (s membersEtcdStory) loseQuorum(t *testing.T) {
	s.Lab.Host(1).Wipe(t)
	s.CheckUntouched(t, []int{1}, func() {
		s.Try(t, "up").MustFail(t, "lost its quorum", "has no etcd data", "rke etcd recover")
	})
}
