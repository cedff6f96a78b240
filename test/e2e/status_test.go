//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"

	"rke/test/harness"
)

const (
	statusGreeting = "only-in-the-environment"
	statusSettings = "services: {scheduler: {extra_env: [GREETING=" + statusGreeting + "]}}\n"
)

func (c *addonsCluster) showHealth(t *testing.T) {
	c.RKE(t, "status").Says(t, "node1", "node2", "leader")
	c.RKE(t, "version").Says(t, "Server Version:", "v1.37.2")
}

func (c *addonsCluster) fixHostsName(t *testing.T) {
	const name, address = "rancher.example.test", "192.0.2.7"
	for _, host := range c.Hosts("") {
		c.Lab.Host(host).Shell(t, "echo "+address+" "+name+" >>/etc/hosts")
	}
	var report struct {
		Problems []string
		DNSHosts map[string]string
	}
	result := c.Try(t, "doctor", "--resolve", name, "--output", "json").MustFail(t, "only the hosts'")
	result.JSON(t, &report)
	if len(report.Problems) != 1 || report.DNSHosts[name] != address {
		t.Fatalf("the report is %+v", report)
	}
	c.dns += ", hosts: {" + name + ": " + address + "}"
	c.set(t, c.own())
	c.Up(t)
	c.RKE(t, "doctor", "--resolve", name)
	c.AwaitKubectl(t, "none", "-n", "kube-system", "get", "pods,services", "-l", "rke.io/doctor",
		"-o=go-template={{if not .items}}none{{end}}")
}

func (c *addonsCluster) collectBundle(t *testing.T) {
	c.RKE(t, "support-bundle", "--file", "bundle.tar.gz")
	tar := func(flags string) harness.Result {
		return harness.Run(t, c.Lab.Command("tar", flags, c.Path("bundle.tar.gz"))).Must(t)
	}
	tar("-tzf").Says(t, "status.json", "hosts/node1/etcd.log", "hosts/node2/kubelet.log", "kubernetes/", "coredns")
	content := tar("-xzOf").Stdout
	for _, secret := range []string{c.registry.Password, statusGreeting, "PRIVATE KEY-----\n"} {
		if strings.Contains(content, secret) {
			t.Errorf("the bundle holds %q", secret)
		}
	}
}

func (c *addonsCluster) blockOverlay(t *testing.T) {
	const rule = "INPUT -p udp --dport 8472 -j DROP"
	c.Lab.Host(2).Shell(t, "iptables -I "+rule)
	defer c.Lab.Host(2).Shell(t, "iptables -D "+rule)
	c.Try(t, "doctor").MustFail(t, "from node1 to node2")
}

func (c *addonsCluster) showFaults(t *testing.T) {
	c.Lab.Host(1).Run(t, "docker", "stop", "kube-scheduler")
	c.Lab.Host(2).Cut(t)
	c.Try(t, "status").MustFail(t, "kube-scheduler", "node2", "timed out")
}
