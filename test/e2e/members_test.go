//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// membersStory is three hosts with all roles.
type membersStory struct{ *harness.Cluster }

func (s membersStory) wipeFirstNode(t *testing.T) {
	old, others := s.Lab.CheckEtcd(t, 1, 2, 3), s.Lab.Containers(t, 2, 3)
	writer := s.Via(2).StartWriter(t, 2, 3)
	first := s.Lab.Host(1)
	first.Wipe(t)
	first.Rekey(t)

	s.Via(2).AwaitKubectl(t, "node2", "get", "nodes")
	harness.Eventually(t, "a kubeconfig for a live server", func() error {
		return s.Try(t, "util", "get-kubeconfig").Err()
	})
	if server := s.Server(t); strings.Contains(server, first.Address()) {
		t.Errorf("the kubeconfig still points at %s", server)
	}

	s.UpAsPlanned(t, "--accept-host-key", first.Address())
	writer.Check(t)
	if now := s.Lab.CheckEtcd(t, 1, 2, 3); now.ID != old.ID || now.Members[1] == old.Members[1] {
		t.Errorf("etcd was %x and is %x; want the same cluster with a new first member", old, now)
	}
	others.CheckKept(t, s.Lab.Containers(t, 2, 3), "etcd", "kube-apiserver", "kubelet", "containerd")
	s.Via(1).AwaitNodes(t, 1, 2, 3)
}

func (s membersStory) reorder(t *testing.T) {
	s.SetNodes(t, harness.Nodes(harness.AllRoles, 3, 1, 2))
	s.CheckUntouched(t, []int{1, 2, 3}, func() {
		s.RKE(t, "plan", "--detailed-exitcode").Says(t, "No changes")
		s.Up(t)
	})
}
