//go:build soak

package soak

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

type recoveryStory struct{ *harness.Cluster }

func TestEtcdRecovery(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	s := recoveryStory{lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Etcd, 2, 3)...),
		Extra: harness.NoPods + "services: {etcd: {snapshot: false, extra_args: {quota-backend-bytes: 16777216}}}\n",
	})}
	s.Up(t)
	t.Run("defrag clears a space alarm", s.clearsAlarm)
	t.Run("two of three hosts are destroyed and no write is lost", s.recoversRunningSurvivor)
	t.Run("a survivor that lost its power is replayed", s.recoversStoppedSurvivor)
}

func (s recoveryStory) clearsAlarm(t *testing.T) {
	const fill = `for i in $(seq 60); do
		head -c 1000000 /dev/zero | docker exec -i etcd etcdctl put filler >/dev/null || exit 0; done; exit 1`
	s.Lab.Host(1).Shell(t, fill)
	harness.Eventually(t, "rke etcd status to fail with the alarm", func() error {
		if status := s.Try(t, "etcd", "status"); status.Code != 1 || !strings.Contains(status.Stdout, "NOSPACE") {
			return errors.New(status.Output)
		}
		return nil
	})
	s.CheckDryRun(t, "Defragment", "etcd", "defrag")
	s.Try(t, "etcd", "defrag").Must(t, "Cleared the space alarm")
	var status struct {
		Members []struct{ Leader, Healthy bool }
	}
	s.RKE(t, "etcd", "status", "-o", "json").JSON(t, &status)
	if len(status.Members) != 3 || !slices.Contains(status.Members, struct{ Leader, Healthy bool }{true, true}) {
		t.Fatalf("the members are %+v, want three with a leader", status.Members)
	}
	s.AwaitKubectl(t, "created", "create", "configmap", "writable")
	s.Try(t, "etcd", "recover", "--force").MustFail(t, "etcd has a quorum")
}

// write returns the names of ConfigMaps that the survivor on host 1 is seen to hold.
func (s recoveryStory) write(t *testing.T, prefix string) []string {
	t.Helper()
	var names []string
	var manifest strings.Builder
	for i := range 20 {
		names = append(names, fmt.Sprint(prefix, i))
		fmt.Fprintf(&manifest, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}\n", names[i])
	}
	// The API server takes a while to give up on a member that lost its power.
	harness.Eventually(t, "the writes", func() error {
		apply := s.KubectlCommand("apply", "--request-timeout=10s", "-f", "-")
		apply.Stdin = strings.NewReader(manifest.String())
		return harness.Run(t, apply).Err()
	})
	s.Lab.Host(1).Run(t, "docker", "exec", "etcd", "etcdctl", "--command-timeout=1m", "get", "health")
	return names
}

func (s recoveryStory) recoversRunningSurvivor(t *testing.T) {
	old := s.Lab.CheckEtcd(t, 1, 2, 3)
	s.Lab.Host(3).Stop(t)
	s.Try(t, "etcd", "snapshot-save", "--name", "one-down").Must(t, "node3 (10.77.0.13) gets no copy")
	names := s.write(t, "first")
	s.Lab.Host(2).Wipe(t)

	s.Try(t, "etcd", "recover", "--force", "--ssh-wait", "0s").MustFail(t, "--gone node3")
	s.Lab.Host(3).Wipe(t)
	out := s.Answer(t, "n", "etcd", "recover").Must(t, "copy the data of node1", "[y/n]").Output
	if strings.Contains(out, "Locking") {
		t.Fatalf("it went on after a no:\n%s", out)
	}
	s.CheckDryRun(t, "Restore", "etcd", "recover")
	out = s.Try(t, "etcd", "recover", "--force").Must(t, "Finished recovering etcd").Output
	if strings.Contains(out, "Cannot replay") {
		t.Error("the survivor's log was not replayed")
	}

	s.Kubectl(t, append([]string{"get", "configmap"}, names...)...)
	if now := s.Lab.CheckEtcd(t, 1, 2, 3); now.ID == old.ID {
		t.Fatal("etcd kept its cluster ID, so nothing shuts the old members out")
	}
}

func (s recoveryStory) recoversStoppedSurvivor(t *testing.T) {
	names := s.write(t, "second")
	for host := 1; host <= 3; host++ {
		s.Lab.Host(host).Stop(t)
	}
	s.Lab.Host(1).Start(t)
	s.Lab.Host(1).Run(t, "docker", "stop", "--time=0", "etcd")

	run := s.Start(t, "etcd", "recover", "--force", "--gone", "node2,node3")
	run.AwaitOutput(t, "Restore the snapshot on node1")
	t.Log(run.Kill().Output)
	s.Try(t, "etcd", "recover", "--force", "--gone", "node2,node3", "--lock-timeout", "2m").
		Must(t, "Resuming", "Finished recovering etcd")

	s.Kubectl(t, append([]string{"get", "configmap"}, names...)...)
	s.Lab.CheckEtcd(t, 1)
	if nodes := s.Kubectl(t, "get", "nodes", "-o", "name"); nodes != "node/node1" {
		t.Fatalf("the nodes are %q, want only node1", nodes)
	}
}
