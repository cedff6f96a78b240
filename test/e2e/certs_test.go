//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"rke/test/harness"
)

func checkLeafRenewal(t *testing.T, c *harness.Cluster) {
	c.ShortenLeaves(t, 1, "kube-proxy", time.Now().AddDate(0, 0, 10))
	c.ShortenLeaves(t, 1, "kube-scheduler", time.Now().AddDate(0, 0, 60))
	c.Up(t).Says(t, "kube-proxy must be reissued", "Certificate kube-scheduler expires on")
	for _, leaf := range c.ListCertificates(t) {
		if endsSoon := leaf.NotAfter.Before(time.Now().AddDate(1, 0, 0)); endsSoon != (leaf.Name == "kube-scheduler") {
			t.Errorf("%s ends on %s", leaf.Name, leaf.NotAfter)
		}
	}
}

func checkRotationOfExpiredLeaves(t *testing.T, c *harness.Cluster) {
	c.ExpireEverything(t)
	harness.Run(t, c.KubectlCommand("get", "nodes", "--request-timeout=5s")).MustFail(t)
	for _, cert := range c.ListCertificates(t) {
		if cert.Expired == cert.CA {
			t.Errorf("before the rotation: %+v", cert)
		}
	}
	c.RKE(t, "cert", "rotate").Says(t, "Successfully restarted Worker Plane")
	if table := c.RKE(t, "cert", "list").Says(t, "kube-apiserver").Stdout; strings.Contains(table, "EXPIRED") {
		t.Error("a certificate is still expired")
	}
	// This goes from the API server to the kubelet.
	c.AwaitKubectl(t, "ok", "get", "--raw", "/api/v1/nodes/node1/proxy/healthz")
}
