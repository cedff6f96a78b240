//go:build soak

package soak

import (
	"testing"

	"rke/test/harness"
)

func TestStatusOfRKE1(t *testing.T) {
	t.Parallel()
	c := harness.NewRKE1(t, false)
	c.PublishImages(t)
	before := c.ReadFile(t, "cluster.rkestate")
	harness.Eventually(t, "a healthy status", func() error { return c.Try(t, "status").Err() })
	c.RKE(t, "status").Says(t, "run by RKE1", "leader", "network, dns")
	if c.ReadFile(t, "cluster.rkestate") != before {
		t.Error("status changed RKE1's state file")
	}
}
