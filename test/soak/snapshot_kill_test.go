//go:build soak

package soak

import (
	"fmt"
	"testing"

	"rke/test/harness"
)

// TestRestoreSurvivesAKillAtEachStep finishes by turns with the same command and with `rke up`.
func TestRestoreSurvivesAKillAtEachStep(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Etcd, 2, 3)...),
		Extra: harness.NoPods +
			harness.Encrypted,
	})
	c.Up(t)
	c.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=word=swordfish")
	c.RKE(t, "etcd", "snapshot-save", "--name", "kept")
	restore := []string{"etcd", "snapshot-restore", "--name", "kept", "--lock-timeout", "2m"}

	for i, step := range []struct {
		line      string
		committed bool // from here on, `rke up` finishes the restore too
	}{
		{"Fetching", false},
		{"Locking the cluster", false},
		{"Copy the snapshot to", false},
		{"Successfully Deployed state file", true},
		{"Copy the state to", true},
		{"Remove kube-apiserver", true},
		{"set its data aside", true},
		{"Restore the snapshot on", true},
		{"Start etcd on node1", true},
		{"Save the state (etcd-formed)", true},
		{"to etcd as a learner", true},
		{"as joiner", true},
		{"Promote", true},
		{"Start kubelet", true},
		{"Save the state (restore-finished)", true},
	} {
		passed := t.Run(step.line, func(t *testing.T) {
			late := fmt.Sprint("late-", i)
			c.Kubectl(t, "delete", "secret", "early")
			c.Kubectl(t, "create", "configmap", late)
			old := lab.CheckEtcd(t, 1, 2, 3)

			run := c.Start(t, restore...)
			run.AwaitOutput(t, step.line)
			t.Log(run.Kill().Output)
			if step.committed && i%2 == 1 {
				c.Up(t, "--lock-timeout", "2m")
			} else {
				c.RKE(t, restore...)
			}

			got := c.Kubectl(t, "get", "secret", "early", "-o", "go-template={{.data.word | base64decode}}")
			if got != "swordfish" {
				t.Errorf("the Secret holds %q", got)
			}
			if got := c.Kubectl(t, "get", "configmap", late, "--ignore-not-found", "-o", "name"); got != "" {
				t.Errorf("%s outlived the restore", got)
			}
			if lab.CheckEtcd(t, 1, 2, 3).ID == old.ID {
				t.Error("etcd kept its cluster ID")
			}
			c.RKE(t, "plan", "--detailed-exitcode")
		})
		if !passed {
			return
		}
	}
}
