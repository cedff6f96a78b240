//go:build soak

package soak

import (
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

func TestUpgrade(t *testing.T) {
	t.Parallel()
	const from, to = "v1.33.4", "v1.34.3"
	at := func(version string) harness.Config {
		return harness.Config{
			Nodes: harness.Nodes(harness.AllRoles, 1, 2, 3), Version: version, Extra: harness.NoExtras,
		}
	}
	lab := harness.NewLab(t, 3)
	c := lab.Cluster(t, at(from))
	c.Up(t)

	t.Run("a blank version keeps what runs", func(t *testing.T) {
		c.WriteConfig(t, at(""))
		c.RKE(t, "plan", "--detailed-exitcode")
	})

	t.Run("a downgrade and a jump are refused", func(t *testing.T) {
		before := c.Containers(t)
		c.WriteConfig(t, at("v1.32.3"))
		c.Try(t, "up").MustFail(t, "cannot go back a minor version")
		c.WriteConfig(t, at("v1.36.3"))
		c.Try(t, "up").MustFail(t, "v1.34.9, then v1.35.6, then v1.36.3", "--step-through")
		c.RKE(t, "images").Says(t, "kube-apiserver:v1.34.9", "kube-apiserver:v1.35.6", "kube-apiserver:v1.36.3")
		before.CheckChanged(t, c.Containers(t))
	})

	c.Configure(t, at(to))
	t.Run("a chart that excludes the new version stops the upgrade", func(t *testing.T) {
		c.WriteFile(t, "chart/Chart.yaml", "apiVersion: v2\nname: picky\nversion: 1.0.0\nkubeVersion: '< 1.34.0-0'\n")
		c.Helm(t, "install", "picky", c.Path("chart"))
		for _, command := range []string{"plan", "up"} {
			c.Try(t, command).MustFail(t, "default/picky", "< 1.34.0-0", "--ignore-helm-kube-version")
		}
		c.RKE(t, "plan", "--ignore-helm-kube-version").Says(t, "default/picky", "Upgraded to: "+to, "Take a snapshot")
		c.Helm(t, "uninstall", "picky")
	})

	t.Run("one minor, while clients write and call", func(t *testing.T) {
		caller := c.StartCaller(t, 1, 2, 3)
		c.Kubectl(t, "cordon", "node2")
		etcd, pods := lab.CheckEtcd(t, 1, 2, 3), c.NoteRunningPods(t, caller.Namespace, 1, 2, 3)
		writer := c.StartWriter(t, 1, 2, 3)

		checkUpgradeOrder(t, c.Up(t).Output)

		writer.Check(t)
		caller.Check(t, time.Minute)
		c.CheckVersions(t, to, "3.6")
		if now := lab.CheckEtcd(t, 1, 2, 3); now.ID != etcd.ID {
			t.Errorf("etcd is cluster %x, and was %x", now.ID, etcd.ID)
		}
		pods.CheckUnchanged(t)
		if cordoned := c.Cordoned(t); cordoned != "node/node2" {
			t.Errorf("the cordoned nodes are %q, want the operator's node2", cordoned)
		}
		c.RKE(t, "plan", "--detailed-exitcode")
	})
}

// checkUpgradeOrder wants the last step of each stage before the first of the next.
func checkUpgradeOrder(t *testing.T, log string) {
	t.Helper()
	log, _, _ = strings.Cut(log, "[result]") // those lines name some steps again
	stages := []string{"Pull ", "Take a snapshot", "Restart etcd on", "Restart kube-apiserver on", "Restart kubelet on"}
	for i, stage := range stages[1:] {
		if last := strings.LastIndex(log, stages[i]); last < 0 || last > strings.Index(log, stage) {
			t.Errorf("%q did not end before %q began", stages[i], stage)
		}
	}
}
