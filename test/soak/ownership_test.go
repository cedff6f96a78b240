//go:build linux && soak

package soak

import (
	"os"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

func TestClonesAndLostControlPlanes(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 4)
	worker := harness.Nodes(harness.Worker, 2)
	nodes := slices.Concat(harness.Nodes(harness.AllRoles, 1), worker)
	c := lab.Cluster(t, harness.Config{Nodes: nodes, Extra: harness.NoPods})
	c.Up(t)
	c.Kubectl(t, "create", "configmap", "early")
	c.RKE(t, "etcd", "snapshot-save", "--name", "nightly")
	c.WriteFile(t, "nightly.zip", lab.Host(1).ReadFile(t, "/opt/rke/etcd-snapshots/nightly.zip"))
	restore := []string{"etcd", "snapshot-restore", "--name", "nightly.zip"}

	harness.PlayScenes(t, harness.Scene{Name: "a copy of the directory runs on clones", Play: func(t *testing.T) {
		lab.Host(3).BootCloneOf(t, lab.Host(1))
		lab.Host(4).BootCloneOf(t, lab.Host(2))
		c.Up(t)
		copied := c.Copy(t)
		copied.WriteFile(t, "nightly.zip", c.ReadFile(t, "nightly.zip"))
		copied.SetNodes(t, harness.Nodes(harness.AllRoles, 3), harness.Nodes(harness.Worker, 4))
		c.CheckUntouched(t, []int{1, 2}, func() {
			for _, command := range [][]string{{"up"}, {"remove", "--force"}, restore} {
				copied.Try(t, command...).MustFail(t, "lists a clone of node1", "--clean-host 10.77.0.11,10.77.0.12")
			}
		})
		lab.Host(3).Wipe(t)
		lab.Host(4).Wipe(t)
	}}, harness.Scene{Name: "the worker outlives its control plane", Play: func(t *testing.T) {
		lab.Host(1).Stop(t)
		c.SetNodes(t, harness.Nodes(harness.AllRoles, 3), worker)
		c.RKE(t, restore...)
		c.CheckRegistered(t)
		c.Kubectl(t, "get", "configmap", "early")
	}}, harness.Scene{Name: "and the state file too", Play: func(t *testing.T) {
		lab.Host(3).Stop(t)
		harness.NoError(t, os.Remove(c.Path("cluster.rkestate")))
		c.SetNodes(t, harness.Nodes(harness.AllRoles, 4), worker)
		c.Try(t, restore...).MustFail(t, "--take-host node2")
		c.RKE(t, append(restore, "--take-host", "node2")...)
		c.CheckRegistered(t)
	}}, harness.Scene{Name: "a restore asks on a terminal", Play: func(t *testing.T) {
		c.Kubectl(t, "create", "configmap", "late")
		answer := func(word string) harness.Result {
			cmd := c.Command()
			terminal := lab.Command("script", "-qec", harness.Binary()+" "+strings.Join(restore, " "), "/dev/null")
			terminal.Dir, terminal.Env, terminal.Stdin = cmd.Dir, cmd.Env, strings.NewReader(word+"\n")
			return harness.Run(t, terminal).
				Must(t, "node2 (10.77.0.12), node4 (10.77.0.14)", "Restore the snapshot [y/n]")
		}
		c.CheckUntouched(t, []int{2, 4}, func() { answer("n") })
		answer("y")
		harness.Run(t, c.KubectlCommand("get", "configmap", "late")).MustFail(t, "not found")
		undo := lab.Host(4).Shell(t, "cd /opt/rke/etcd-snapshots; ls rke_before_restore_*")
		c.RKE(t, "etcd", "snapshot-restore", "--name", undo)
		c.Kubectl(t, "get", "configmap", "late")
	}}, harness.Scene{Name: "remove --local on a machine that it did not set up", Play: func(t *testing.T) {
		const install = "mkdir -p /tmp/operator; cat >/tmp/operator/rke; chmod +x /tmp/operator/rke"
		binary, err := os.Open(harness.Binary())
		harness.NoError(t, err)
		defer func() { _ = binary.Close() }()
		host := lab.Host(4)
		upload := host.Command("sh", "-ec", install)
		upload.Stdin = binary
		harness.Run(t, upload).Must(t)
		refused := func() {
			remove := host.Command("sh", "-c", "cd /tmp/operator; ./rke remove --local --force")
			harness.Run(t, remove).MustFail(t, "To remove that cluster")
			host.Run(t, "test", "-d", "/var/lib/etcd/member/wal")
		}
		c.CheckUntouched(t, []int{4}, refused)
		// What is left is what a kubeadm control plane shows: etcd's data, and nothing of rke's.
		host.Shell(t, "docker ps -aq | xargs docker rm -f; rm -r /etc/kubernetes")
		refused()
	}})
}
