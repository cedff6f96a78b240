//go:build linux && soak

package soak

import (
	"strings"
	"syscall"
	"testing"

	"rke/test/harness"
)

type splitStory struct{ *harness.Cluster }

func TestNeverTwoClustersOrOperators(t *testing.T) {
	t.Parallel()
	s := splitStory{harness.NewLab(t, 3).Cluster(t, harness.AllRolesOn(harness.NoPods, 1, 2, 3))}
	s.Up(t)
	s.RKE(t, "etcd", "snapshot-save", "--name", "nightly")
	harness.PlayScenes(t,
		harness.Scene{Name: "a majority drops out after the commit", Play: s.losesMajority},
		harness.Scene{Name: "a majority that was gone boots again", Play: s.meetsGoneMajority},
		harness.Scene{Name: "a suspended restore wakes", Play: s.wakes},
	)
}

func restoreNightly(flags ...string) []string {
	return append([]string{"etcd", "snapshot-restore", "--name", "nightly"}, flags...)
}

func (s splitStory) checkOneCluster(t *testing.T) {
	s.Lab.CheckEtcd(t, 1, 2, 3)
	s.CheckRegistered(t)
}

func (s splitStory) losesMajority(t *testing.T) {
	run := s.Start(t, restoreNightly()...)
	run.AwaitOutput(t, "Successfully Deployed state file")
	run.Kill()
	s.Lab.Host(2).Cut(t)
	s.Lab.Host(3).Cut(t)
	s.Try(t, "up", "--ssh-wait", "0").MustFail(t, "waits for node2 (10.77.0.12), node3 (10.77.0.13)")
	if s.Record(t).Etcd.ClusterID != 0 {
		t.Fatal("a second cluster was founded")
	}
	s.Lab.Host(2).Heal(t)
	s.Lab.Host(3).Heal(t)
	s.Up(t)
	s.checkOneCluster(t)
}

func (s splitStory) meetsGoneMajority(t *testing.T) {
	s.Lab.Host(2).Stop(t)
	s.Lab.Host(3).Stop(t)
	s.RKE(t, restoreNightly("--gone", "node2,node3", "--ssh-wait", "0")...).Says(t, "etcd gets a new CA")
	s.Try(t, "up", "--ssh-wait", "0").MustFail(t, "Nothing was changed")
	command := s.Lab.Host(1).Inspect(t, "kube-apiserver", "{{.Args}}")
	if strings.Contains(command, "10.77.0.12") {
		t.Fatalf("the API server is pointed at a retired member: %s", command)
	}

	writer := s.StartWriter(t, 1)
	s.Lab.Host(2).Start(t)
	s.Lab.Host(3).Start(t)
	harness.Eventually(t, "the old majority to have its quorum", func() error {
		_, err := s.Lab.Host(2).Etcdctl("get", "any")
		return err
	})
	// Its keys are those of the old API server beside it.
	ask := s.Lab.Host(2).Command("docker", "exec", "-e", "ETCDCTL_ENDPOINTS=https://10.77.0.11:2379",
		"etcd", "etcdctl", "get", "any")
	harness.Run(t, ask).MustFail(t, "certificate signed by unknown authority")
	s.Up(t)
	writer.Check(t)
	s.checkOneCluster(t)
}

func (s splitStory) wakes(t *testing.T) {
	run := s.Start(t, restoreNightly()...)
	run.AwaitOutput(t, "Remove kube-apiserver")
	run.Signal(t, syscall.SIGSTOP)
	other := s.Copy(t)
	other.Up(t, "--lock-timeout", "2m")
	before := s.Containers(t)

	run.Signal(t, syscall.SIGCONT)
	result := run.Wait(t).MustFail(t, "the lock was lost", "Do not repeat the restore")
	t.Log(result.Output)
	before.CheckChanged(t, s.Containers(t))
	s.Up(t)
	s.checkOneCluster(t)
}
