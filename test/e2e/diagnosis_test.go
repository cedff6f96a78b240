//go:build e2e && linux

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"rke/test/harness"
)

// awaitDiagnosis repeats an impatient `up` until it fails with all of the texts: on a busy machine
// an earlier wait may run out first.
func awaitDiagnosis(t *testing.T, c *harness.Cluster, texts ...string) {
	t.Helper()
	harness.Eventually(t, "up to name the cause", func() error {
		result := c.Try(t, "up", "--wait-timeout", "6s")
		if result.Code == 0 {
			t.Fatal("up succeeded")
		}
		for _, text := range texts {
			if !strings.Contains(result.Output, text) {
				return fmt.Errorf("it does not say %q", text)
			}
		}
		return nil
	})
}

// diagnosesOneHost builds its cluster through failures. While rke runs, the host admits nothing
// from the workstation but SSH.
func diagnosesOneHost(t *testing.T, c *harness.Cluster) {
	const firewall = "INPUT -s " + harness.Workstation + " -p tcp --syn ! --dport 22 -j DROP"
	lab, host := c.Lab, c.Lab.Host(3)
	configure := func(extra string) harness.Config { return harness.AllRolesOn(harness.NoExtras+extra, 3) }
	c.Configure(t, configure("services: {kube-api: {extra_args: {advertise-address: nowhere}}}"))
	host.Shell(t, "iptables -I "+firewall)

	t.Run("a crash is reported at once, with its line", func(t *testing.T) {
		c.Try(t, "up", "--wait-timeout", "1h").
			MustFail(t, "kube-apiserver on node3", "it exits with code 1", "failed to parse IP")
	})

	t.Run("a node that does not register", func(t *testing.T) {
		c.WriteConfig(t, configure("services: {kubelet: {extra_args: {register-node: false}}}"))
		awaitDiagnosis(t, c, `expected a Node named \"node3\", and the cluster has []`, "From the log of kubelet")
	})

	healed := t.Run("the next up heals, in spite of a dead proxy", func(t *testing.T) {
		c.WriteConfig(t, configure(""))
		dead := "http://" + harness.Workstation + ":9"
		// The lab drops these variables from the environment that it is given.
		cmd := lab.Command("env", "HOME="+c.Path("home"), "HTTPS_PROXY="+dead, "HTTP_PROXY="+dead,
			harness.Binary(), "up")
		cmd.Dir = c.Dir
		harness.Run(t, cmd).Must(t)
	})
	if !healed {
		return
	}

	t.Run("the healed cluster works", func(t *testing.T) {
		host.Shell(t, "iptables -D "+firewall) // for kubectl
		defer host.Shell(t, "iptables -I "+firewall)
		lab.CheckEtcd(t, 3)
		c.CheckPodNetwork(t, 3, 3)
	})

	t.Run("a broken tunnel is named, and made anew", func(t *testing.T) {
		host.Run(t, "docker", "pause", "kube-proxy")
		up := c.Start(t, "up", "--wait-timeout", "5m")
		up.AwaitOutput(t, "Wait for kube-proxy")
		const reset = "INPUT -p tcp --dport 22 -j REJECT --reject-with tcp-reset"
		host.Shell(t, "iptables -I "+reset)
		named := up.Prints("the way to the host is broken")
		host.Shell(t, "iptables -D "+reset+"; docker unpause kube-proxy")
		if result := up.Wait(t).Must(t); !named {
			t.Errorf("the tunnel was not blamed:\n%s", result.Output)
		}
	})

	t.Run("a repair passes in a registry outage, once a changed host key is accepted", func(t *testing.T) {
		lab.Offline(t)
		host.Rekey(t)
		host.Run(t, "docker", "rm", "-f", "kube-proxy")
		c.Try(t, "up").MustFail(t, "no etcd or control plane host can be reached",
			"host key changed", "was pinned", "--accept-host-key 10.77.0.13")
		c.Up(t, "--accept-host-key", "node3")
		c.RKE(t, "preflight").Says(t, "0 problem(s)")
	})

	t.Run("an add-on that fails", func(t *testing.T) {
		notCoreDNS := regexp.MustCompile(`\S+/flannel:\S+`).FindString(c.RKE(t, "images").Stdout)
		c.WriteConfig(t, configure("system_images: {coredns: "+notCoreDNS+"}"))
		awaitDiagnosis(t, c, "pod kube-system/coredns-", "last warning: ", "its log ends")
	})
}
