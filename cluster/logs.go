package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"rke/internal/plan"
	"rke/internal/report"
)

// Logs connects to one host, and to no other.
func (c *Cluster) Logs(ctx context.Context, host string) (report.HostLogs, error) {
	i := slices.IndexFunc(c.world.Hosts, func(h *plan.Host) bool { return !h.Departed && plan.IsCalled(h.Node, host) })
	if i < 0 {
		return report.HostLogs{}, fmt.Errorf("%s has no node with the name or address %q", c.Paths.Config, host)
	}
	node := c.world.Hosts[i].Node
	remote, err := c.fleet.Connect(ctx, node, c.Hosts.SSHWait)
	if err != nil {
		return report.HostLogs{}, err
	}
	dir, _ := c.world.Config.KubeletOn(node).Config["podLogsDir"].(string)
	return report.HostLogs{Docker: remote.Docker, Host: node.Name(), PodDir: cmp.Or(dir, "/var/log/pods")}, nil
}
