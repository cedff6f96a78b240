//go:build soak

package soak

import (
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

// TestUpgradeWithinALargerBudget also runs kube-proxy in nftables mode.
func TestUpgradeWithinALargerBudget(t *testing.T) {
	t.Parallel()
	file := harness.Config{
		Nodes: slices.Concat(harness.Nodes("controlplane, etcd", 1), harness.Nodes(harness.ControlPlane, 2, 3),
			harness.Nodes(harness.Worker, 4, 5, 6, 7)),
		Version: "v1.33.4",
		Extra: harness.PlainFlannel + "services: {kubeproxy: {extra_args: {proxy-mode: nftables}}}\n" +
			"upgrade_strategy: {drain: true, max_unavailable_worker: 50%, max_unavailable_controlplane: 2}\n",
	}
	c := harness.NewLab(t, 7).Cluster(t, file)
	c.Up(t)
	c.CheckPodNetwork(t, 4, 5)

	file.Version = "v1.34.3"
	c.Configure(t, file)
	writer := c.StartWriter(t, 1, 2, 3)
	mostCordoned := 0
	watch := harness.StartMonitor(t, "the workers' budget", func() error {
		// The kubeconfig's server may be the one that restarts.
		for host := range 3 {
			out, err := c.Via(host+1).TryKubectl("get", "nodes", "-l=node-role.kubernetes.io/worker",
				"--field-selector=spec.unschedulable=true", "-o=name", "--request-timeout=3s")
			if err == nil {
				mostCordoned = max(mostCordoned, len(strings.Fields(out)))
				break
			}
		}
		return nil
	})
	log := c.Up(t).Output
	watch.Check(t, clientGap)
	writer.CheckGap(t, clientGap)
	if mostCordoned != 2 {
		t.Errorf("up to %d of 4 workers were cordoned at once, and 2 may be", mostCordoned)
	}
	// The new API server is tried on one host. Then two hosts are in hand at once, and never three.
	for _, order := range [][2]string{
		{"Wait for kube-apiserver on node1", "Restart kube-apiserver on node2"},
		{"Wait for kube-scheduler on node1", "Restart kube-apiserver on node3"},
		{"Restart kube-apiserver on node3", "Restart kube-scheduler on node2"},
	} {
		if _, after, _ := strings.Cut(log, order[0]); !strings.Contains(after, order[1]) {
			t.Errorf("%q does not come before %q", order[0], order[1])
		}
	}
	c.CheckVersions(t, file.Version, "3.6")
	c.CheckPodNetwork(t, 6, 7)
	const rules = "nft list chain ip kube-proxy services; iptables-save | grep KUBE-SVC || true"
	got := c.Lab.Host(6).Shell(t, rules)
	if !strings.Contains(got, "service-ips") || strings.Contains(got, "KUBE-SVC") {
		t.Errorf("kube-proxy's rules are:\n%s", got)
	}
	c.RKE(t, "remove", "--force")
	if tables := c.Lab.Host(6).Run(t, "nft", "list", "tables"); strings.Contains(tables, "kube-proxy") {
		t.Errorf("remove left %s", tables)
	}
}
