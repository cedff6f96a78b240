//go:build linux

package harness

import (
	"os"
	"os/exec"
	"testing"
)

// Copy is a new operator's directory with this one's cluster.yml and state file.
func (c *Cluster) Copy(t testing.TB) *Cluster {
	t.Helper()
	other := c.Lab.Workspace(t)
	other.WriteConfig(t, c.Config)
	other.WriteFile(t, "cluster.rkestate", c.ReadFile(t, "cluster.rkestate"))
	return other
}

// BootCloneOf gives the host a copy of another's disk, which is powered off meanwhile. It keeps its own address.
func (h Host) BootCloneOf(t testing.TB, original Host) {
	t.Helper()
	h.Stop(t)
	original.Stop(t)
	NoError(t, os.RemoveAll(h.Path("disk")))
	Run(t, exec.Command("cp", "-a", original.Path("disk"), h.Path("disk"))).Must(t)
	original.Start(t)
	h.Start(t)
}
