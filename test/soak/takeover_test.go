//go:build soak

package soak

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"
	"time"

	"rke/test/harness"
)

func TestRKE1StateAndRemove(t *testing.T) {
	t.Parallel()
	c := harness.NewRKE1(t, true)
	c.PublishImages(t)

	t.Run("get-state-file reads RKE1's Secret", func(t *testing.T) {
		tokenKey := func() string {
			var state struct {
				CurrentState struct {
					CertificatesBundle map[string]struct{ KeyPEM string }
				}
			}
			harness.NoError(t, json.Unmarshal([]byte(c.ReadFile(t, "cluster.rkestate")), &state))
			return state.CurrentState.CertificatesBundle["kube-service-account-token"].KeyPEM
		}
		want := tokenKey()
		harness.NoError(t, os.Remove(c.Path("cluster.rkestate")))
		c.Try(t, "up", "--adopt").MustFail(t, "rke util get-state-file")
		c.RKE(t, "util", "get-state-file")
		if got := tokenKey(); got == "" || got != want {
			t.Error("the state file has another service-account key than RKE1's")
		}
		c.RKE(t, "plan", "--verbose").Says(t, "Taking over from RKE1", "Drain node node4")
	})

	t.Run("remove cleans RKE1's hosts", func(t *testing.T) {
		c.RKE(t, "remove", "--force")
		if left := c.Containers(t); len(left) > 0 {
			t.Errorf("containers are left: %v", left)
		}
		for _, number := range c.Hosts("") {
			const traces = "ls -d /etc/kubernetes/ssl/* /var/lib/etcd/member /var/lib/kubelet/pods/* " +
				"/sys/class/net/flannel.1 2>/dev/null || true"
			if left := c.Lab.Host(number).Shell(t, traces); left != "" {
				t.Errorf("host %d still has %s", number, left)
			}
		}
	})
}

func TestFromRKE1ToCurrent(t *testing.T) {
	t.Parallel()
	c := harness.NewRKE1(t, true)
	c.PublishImages(t)
	old, etcd := c.RKE1Kube(t), c.Lab.CheckEtcd(t, 1, 2, 3)
	caller, writer := old.StartCaller(t, 1, 2, 3, 4), old.StartWriter(t, 1, 2, 3)
	shared := c.Lab.Host(4).Login(t, "", "kube-node")

	for _, stage := range []struct {
		version, etcd string
		flags         []string
		killAt        []string
	}{
		{"v1.31.4", "3.5", []string{"--adopt"}, []string{
			"Restart etcd on", "Restart kube-apiserver on", "Remove kubelet from node1", "Drain node node4",
		}},
		{"v1.32.3", "3.5", nil, []string{"Take a snapshot", "Restart kubelet on node2"}},
		{"v1.33.4", "3.5", nil, []string{"Restart kube-controller-manager on node2"}},
		{"v1.34.3", "3.6", nil, []string{"Restart etcd on", "Restart kube-apiserver on"}},
		{"v1.35.4", "3.6", nil, []string{"Restart kube-apiserver on node2"}},
		{"v1.37.2", "3.7", []string{"--step-through"}, []string{
			"Restart kubelet on node2", "Bringing the cluster to v1.37.2", "Restart etcd on",
		}},
	} {
		reached := t.Run(stage.version, func(t *testing.T) {
			version := regexp.MustCompile(`(?m)^kubernetes_version:.*`)
			file := version.ReplaceAllString(c.ReadFile(t, "cluster.yml"), "kubernetes_version: "+stage.version)
			c.WriteFile(t, "cluster.yml", file)
			c.PublishImages(t)
			for _, line := range stage.killAt {
				run := c.Start(t, append([]string{"up"}, stage.flags...)...)
				run.AwaitOutput(t, line)
				t.Logf("killed at %q:\n%s", line, run.Kill().Output)
			}
			c.Up(t, stage.flags...)
			c.CheckVersions(t, stage.version, stage.etcd)
			c.AwaitRuntimes(t, "containerd", "containerd", "containerd", "containerd")
			c.CheckRKE1Data(t, old)
			old.CheckPodNetwork(t, 4, 1)
			c.RKE(t, "plan", "--detailed-exitcode")
		})
		if !reached {
			return
		}
	}
	writer.Check(t)
	caller.Check(t, time.Minute)

	t.Run("a new CA revokes RKE1's keys", func(t *testing.T) {
		server := c.Lab.Host(1)
		shared.Opens(t, server, harness.APIDoor)
		c.RKE(t, "cert", "rotate", "--rotate-ca")
		c.RKE(t, "cert", "rotate", "--finish", "--force")
		shared.IsRefused(t, server, harness.APIDoor, harness.EtcdDoor)
		c.CheckRKE1Data(t, c.Kube)
		c.CheckPodNetwork(t, 4, 1)
	})
	if now := c.Lab.CheckEtcd(t, 1, 2, 3); now.ID != etcd.ID {
		t.Errorf("etcd is cluster %x, and was %x", now.ID, etcd.ID)
	}
}

func TestEtcdGetsItsOwnCAAfterAnEarlierTakeover(t *testing.T) {
	t.Parallel()
	c := harness.NewRKE1(t, false)
	old := c.Using(harness.BuildCommit(t, harness.ReleasedCommit))
	old.PublishImages(t)
	c.PublishImages(t)
	old.Up(t, "--adopt")
	kubelet := c.Lab.Host(2).Login(t, "", "kube-node")
	kubelet.Opens(t, c.Lab.Host(1), harness.EtcdDoor)

	writer := c.StartWriter(t, 1, 2, 3)
	c.RKE(t, "plan", "--verbose").Says(t, "every worker's key opens etcd [new rke]")
	run := c.Start(t, "up")
	run.AwaitOutput(t, "etcd-ca-signs")
	run.AwaitOutput(t, "Restart kube-apiserver on")
	t.Log(run.Kill().Output)
	c.Up(t, "--lock-timeout=2m")
	writer.Check(t)
	for _, host := range c.Hosts(harness.Etcd) {
		kubelet.IsRefused(t, c.Lab.Host(host), harness.EtcdDoor, harness.EtcdPeerDoor)
	}
	c.CheckRKE1Data(t, c.RKE1Kube(t))
	checkNothingOfRKE1IsLeft(t, c)
	c.RKE(t, "plan", "--detailed-exitcode")
}
