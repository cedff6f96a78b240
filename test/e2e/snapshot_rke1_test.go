//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
	"rke/test/harness"
)

func TestSnapshotOfRKE1RestoresOntoAFreshHost(t *testing.T) {
	t.Parallel()
	fixture := shareddir.Path(t, "rke1-fixture")
	lab := harness.NewLab(t, 1)
	lab.Host(1).Stop(t)
	lab.Host(4).Start(t) // a name and address that the snapshot does not know
	config := harness.Config{
		Nodes: []harness.Node{{Host: 4, Roles: harness.AllRoles}}, Version: "v1.31.4",
		Extra: harness.PlainFlannel + harness.Encrypted,
	}
	c := lab.Cluster(t, config)
	state := filepath.Join(fixture, "cluster.rkestate")
	lab.Publish(t, harness.RKE1Images(t, state, "flannel", "flannelCni", "coredns", "corednsAutoscaler")...)
	config.Version = "" // the snapshot decides
	c.WriteConfig(t, config)
	c.WriteFile(t, "renamed.zip", harness.ReadFile(t, filepath.Join(fixture, "fixture.zip")))

	c.RKE(t, "etcd", "snapshot-restore", "--name", "./renamed.zip")

	for want, args := range map[string][]string{
		"world":     {"-n", "fixture", "get", "configmap", "marker", "-o", "jsonpath={.data.hello}"},
		"swordfish": {"-n", "fixture", "get", "secret", "secret", "-o=go-template={{.data.password | base64decode}}"},
		"v1.31.4":   {"get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}"},
	} {
		if got := c.Kubectl(t, args...); got != want {
			t.Errorf("kubectl %s gives %q, want %q", strings.Join(args, " "), got, want)
		}
	}
	c.CheckPodNetwork(t, 4, 4)
	c.RKE(t, "plan", "--detailed-exitcode")
}
