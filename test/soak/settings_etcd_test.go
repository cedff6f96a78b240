//go:build soak

package soak

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

func TestExternalEtcd(t *testing.T) {
	t.Parallel()
	const url = "https://" + harness.Workstation + ":2379"
	lab := harness.NewLab(t, 1)
	programs, _ := filepath.Glob(filepath.Join(filepath.Dir(harness.Tool(".")), "etcd", "v3.6.*"))
	if len(programs) == 0 {
		t.Fatal("the lab's cache has no etcd 3.6")
	}
	tls := lab.NewCertificate(t, "IP:"+harness.Workstation)
	harness.Start(t, lab.Command(filepath.Join(programs[0], "etcd"),
		"--data-dir", filepath.Join(lab.Dir, "external-etcd"),
		"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", "http://127.0.0.1:2380",
		"--cert-file", tls.CertFile, "--key-file", tls.KeyFile, "--trusted-ca-file", tls.CAFile, "--client-cert-auth"))
	c := lab.Cluster(t, harness.Config{
		Nodes: harness.Nodes("controlplane, worker", 1),
		Extra: harness.NoPods + fmt.Sprintf(
			"services: {etcd: {external_urls: [%q], path: /tenant, ca_cert: %q, cert: %q, key: %q}}",
			url, tls.CA, harness.ReadFile(t, tls.CertFile), harness.ReadFile(t, tls.KeyFile)),
	})
	c.Up(t)
	harness.Run(t, lab.Command(filepath.Join(programs[0], "etcdctl"), "--endpoints", url, "--cacert", tls.CAFile,
		"--cert", tls.CertFile, "--key", tls.KeyFile, "get", "--keys-only", "/tenant/minions/node1")).Must(t, "node1")
	before := c.Containers(t)
	if _, ok := before["node1/etcd"]; ok {
		t.Error("the host runs an etcd of its own")
	}
	c.RKE(t, "plan", "--detailed-exitcode")
	c.RKE(t, "cert", "rotate", "--service", "kube-proxy")
	changed := before.Changed(c.Containers(t))
	if !slices.Contains(changed, "node1/kube-proxy") || slices.Contains(changed, "node1/kube-apiserver") {
		t.Errorf("--service kube-proxy restarted %q", changed)
	}
	c.WriteFile(t, "cluster.yml", strings.Replace(c.ReadFile(t, "cluster.yml"), "path: /tenant", "path: /other", 1))
	c.CheckUntouched(t, []int{1}, func() { c.Try(t, "up").MustFail(t, "services.etcd.path", "back to /tenant") })
}
