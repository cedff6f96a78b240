//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"rke/test/harness"
)

// behind has the gateway forward a port to the node's sshd, and returns the node as it is then listed.
func behind(t *testing.T, gateway harness.Host, host harness.Host, roles string) harness.Node {
	port := 2200 + host.Number
	gateway.Shell(t, fmt.Sprintf(`iptables -t nat -I PREROUTING -d %s -p tcp --dport %d -j DNAT --to %[3]s:22
		iptables -t nat -I POSTROUTING -d %[3]s -p tcp --dport 22 -j MASQUERADE
		iptables -I FORWARD -d %[3]s -p tcp --dport 22 -j ACCEPT
		iptables -I FORWARD -s %[3]s -p tcp --sport 22 -j ACCEPT`, gateway.Address(), port, host.Address()))
	return harness.Node{Host: host.Number, Roles: roles, Address: gateway.Address(), Extra: fmt.Sprint("port: ", port)}
}

// neighbourComesAndGoes adds host 2 behind the address of the cluster's only host, 3.
func neighbourComesAndGoes(t *testing.T, c *harness.Cluster) {
	alone, before := c.Config.Nodes, c.Lab.Containers(t, 3)
	c.SetNodes(t, alone, []harness.Node{behind(t, c.Lab.Host(3), c.Lab.Host(2), harness.Worker)})
	c.PublishImages(t)
	c.Up(t, "--update-only")
	c.RKE(t, "plan", "--detailed-exitcode").Says(t, "No changes")
	const addresses = `{.items[*].status.addresses[?(@.type=="InternalIP")].address}`
	expectText(t, "the Nodes' addresses", c.Field(t, "", "nodes", addresses), "10.77.0.12 10.77.0.13")
	if keys := c.Record(t).HostKeys; len(keys) != 2 || keys["10.77.0.13:2202"] == "" {
		t.Errorf("the pinned keys are %v", keys)
	}

	c.SetNodes(t, alone)
	c.Up(t)
	c.Lab.Host(2).CheckCleaned(t)
	expectText(t, "the Nodes' addresses", c.Field(t, "", "nodes", addresses), "10.77.0.13")
	before.CheckChanged(t, c.Lab.Containers(t, 3))
}

func mountVarNoExec(t *testing.T, host harness.Host) {
	host.Run(t, "mount", "-o", "remount,bind,noexec,nosuid,nodev", "/var/lib")
	t.Cleanup(func() { host.Run(t, "mount", "-o", "remount,bind,exec,suid,dev", "/var/lib") })
}
