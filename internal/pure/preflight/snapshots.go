package preflight

import (
	"fmt"
	"path"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/services"
)

// checkAgentCanRun finds a mount from which the program that takes scheduled snapshots cannot be started.
func (c *Checker) checkAgentCanRun(r *Report, h *plan.Host) {
	mount := h.Disk.System.NoExecMount
	if _, _, on := c.world.Config.Schedule(); !on || !h.Node.IsEtcd() || mount == "" {
		return
	}
	dir := path.Dir(services.AgentPath(""))
	parent := path.Dir(dir) // cleaning a host deletes dir, which a mount point would prevent
	r.Add(h, c.gains(h, config.Node.IsEtcd) || c.world.Record.FromRKE1, "snapshots cannot run",
		fmt.Sprintf("%s is mounted noexec, and scheduled snapshots run a program in %s", mount, dir),
		fmt.Sprintf("remount it with exec, or only %[1]s: `mkdir -p %[1]s && mount --bind %[1]s %[1]s && "+
			"mount -o remount,bind,exec %[1]s`, and keep that in /etc/fstab. "+
			"To go without them, set services.etcd.snapshot: false", parent))
}
