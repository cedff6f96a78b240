//go:build linux && e2e

package e2e

import (
	"testing"

	"rke/test/harness"
)

// TestBareHosts has what needs hosts but no cluster. Each part can be run alone,
// and leaves the hosts fit for those below it.
func TestBareHosts(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	lab.Cluster(t, preflightConfig("", 1, 2, 3)) // publishes the images
	t.Run("SSH", func(t *testing.T) { checkSSH(t, lab) })
	t.Run("preflight", func(t *testing.T) { checkPreflight(t, lab) })
	lab.Host(2).Stop(t)
	lab.Host(3).Stop(t)
	t.Run("cert commands leave RKE1 alone", func(t *testing.T) { checkCertCommandsOnRKE1(t, lab) })
	t.Run("the lab itself", func(t *testing.T) { checkLab(t, lab) })
}
