//go:build soak

package soak

import (
	"testing"

	"rke/test/harness"
)

func TestTenHosts(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 10)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1, 2, 3), harness.Nodes(harness.Worker, 4, 5, 6, 7, 8, 9, 10)...),
		Extra: harness.PlainFlannel,
	})
	c.Up(t)
	c.AwaitNodes(t, c.Hosts("")...)
	lab.CheckEtcd(t, 1, 2, 3)
	c.CheckPodNetwork(t, 4, 10)
	before := c.Containers(t)
	c.Up(t)
	before.CheckChanged(t, c.Containers(t))
}
