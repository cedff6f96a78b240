//go:build linux

package harness

import (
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
	h.LoadDisk(t, original.Path("disk"))
	original.Start(t)
	h.Start(t)
}

// LoadDisk replaces all that is on the disk of a stopped host by a directory of the machine's.
func (h Host) LoadDisk(t testing.TB, dir string) {
	t.Helper()
	const script = `find "$2" -mindepth 1 -delete && cp -aT "$1" "$2"`
	Run(t, exec.Command("sh", "-c", script, "sh", dir, h.Path("disk"))).Must(t)
}
