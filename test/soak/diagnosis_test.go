//go:build soak && linux

package soak

import (
	"fmt"
	"strings"
	"testing"

	"rke/test/harness"
)

// An API server that runs but is not healthy can fail in three ways, and each has its own message.
func TestDiagnosisOfProbes(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	c := lab.Cluster(t, harness.AllRolesOn(harness.NoExtras, 1))
	certificate := lab.NewCertificate(t, "IP:127.0.0.1")
	lab.Host(1).Run(t, "mkdir", "/opt/other")
	for name, file := range map[string]string{"cert.pem": certificate.CertFile, "key.pem": certificate.KeyFile} {
		lab.Host(1).WriteFile(t, "/opt/other/"+name, harness.ReadFile(t, file))
	}
	const closedPort = "a closed port"
	for _, fault := range []struct{ name, args, says string }{
		{closedPort, "", "the port is closed"},
		{"a TLS failure", "tls-cert-file: /opt/other/cert.pem, tls-private-key-file: /opt/other/key.pem",
			"TLS failed: tls: failed to verify certificate"},
		{"an unready check", "etcd-readycheck-timeout: 1ns", "not ready: failing checks: etcd-readiness"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			if fault.name == closedPort {
				const rule = "INPUT -p tcp --dport 6443 -j REJECT --reject-with tcp-reset"
				lab.Host(1).Shell(t, "iptables -I "+rule)
				defer lab.Host(1).Shell(t, "iptables -D "+rule)
			}
			const binds = "extra_binds: ['/opt/other:/opt/other']"
			c.SetExtra(t, harness.NoExtras+"services: {kube-api: {"+binds+", extra_args: {"+fault.args+"}}}")
			// On a busy machine the wait may run out before the server has come that far.
			harness.Eventually(t, "up to name the cause", func() error {
				result := c.Try(t, "up", "--wait-timeout", "8s").MustFail(t)
				_, last, _ := strings.Cut(result.Output, `level=fatal msg="Wait for kube-apiserver on node1: gave up`)
				if !strings.Contains(last, fault.says) {
					return fmt.Errorf("its last line does not say %q", fault.says)
				}
				return nil
			})
		})
	}
	t.Run("a crash of the only etcd member", func(t *testing.T) {
		c.SetExtra(t, harness.NoExtras+"services: {etcd: {extra_args: {max-concurrent-streams: many}}}")
		output := c.Try(t, "up", "--wait-timeout", "1h").MustFail(t).Output
		if _, last, _ := strings.Cut(output, "level=fatal"); !strings.Contains(last, "for flag -max-concurrent-streams") {
			t.Errorf("the last line does not name the flag: %s", last)
		}
		// The API server still has its bad flag too.
		c.SetExtra(t, harness.NoExtras)
		c.Up(t)
	})
	t.Run("a forwarding loop, which CoreDNS finds only once it is ready", func(t *testing.T) {
		c.SetExtra(t, harness.NoExtras+"dns: {upstreamnameservers: [127.0.0.1]}")
		c.Try(t, "up", "--wait-timeout", "20s").MustFail(t, "pod kube-system/coredns-", "plugin/loop")
	})
}
