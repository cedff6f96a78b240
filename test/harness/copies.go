//go:build linux

package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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
	disk := func(h Host) string { return filepath.Join(h.lab.Dir, strconv.Itoa(h.Number), "disk") }
	h.Stop(t)
	original.Stop(t)
	check(t, os.RemoveAll(disk(h)))
	Run(t, exec.Command("cp", "-a", disk(original), disk(h))).Must(t)
	original.Start(t)
	h.Start(t)
}
