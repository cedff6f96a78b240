package record

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/templates"
)

func running(t *testing.T, settings string) *config.Cluster {
	t.Helper()
	const nodes = "nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]\n"
	c, report := config.Parse([]byte(nodes + settings))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	c, err := c.Resolve(c.Pinned())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// openFormat1 opens a state of format 1 that last acted on c and keeps one add-on.
func openFormat1(t *testing.T, c *config.Cluster, addon, digest string) Record {
	t.Helper()
	var f file
	data, err := os.ReadFile("testdata/format1.json")
	if err != nil || json.Unmarshal(data, &f) != nil {
		t.Fatalf("reading the state: %v", err)
	}
	f.Current.Config, f.Record.Takeover.Kept = c.Redacted(), map[string]string{addon: digest}
	if data, err = json.Marshal(f); err != nil {
		t.Fatal(err)
	}
	r, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestFormat1KeepsItsAddonsUntilTheyAreEdited(t *testing.T) {
	// The digests are those that format 1 stored. Never regenerate them.
	for _, test := range []struct{ addon, digest, settings string }{
		{"network", "02c9bbdc725188c2155651fb283b9419", `network: {plugin: flannel}`},
		{"network", "35b9755d8748558fb6062c18eb5fae67", `network: {plugin: weave}`},
		{"network", "39e7adb17648a1d872106b8504be2bab", `
network:
  plugin: canal
  mtu: 1400
  manifest: canal.yaml
  options: {canal_iface: eth1, canal_flannel_backend_port: 4789, canal_priority_class_name: high, calico_iface: eth2}
  node_selector: {a: b}
  tolerations: [{key: k, operator: Exists, tolerationseconds: 5}]
  update_strategy: {rollingUpdate: {maxUnavailable: 2}}`},
		{"dns", "6b685873d1efaeab8c27edff11bb342c", `dns: {provider: kube-dns}`},
		{"dns", "700ad53215c782a3b2819fdcfbb57a5c", `
dns:
  provider: kube-dns
  upstreamnameservers: [192.0.2.53, 192.0.2.54]
  reversecidrs: [10.0.0.0/8]
  stubdomains: {corp.test: [192.0.2.55]}
  hosts: {a.test: 192.0.2.9}
  options: {kube_dns_priority_class_name: high}
  node_selector: {a: b}
  tolerations: [{key: k}]
  update_strategy: {strategy: Recreate}`},
		{"ingress", "261966dc960986c16c508717219ab5b2", `ingress: {provider: nginx}`},
		{"ingress", "237900a2a6bffa3dcccff51c8c26cb5e", `ingress: {provider: nginx, default_backend: true}`},
		{"ingress", "cb568229af990efcbd7eb2f8095cc738", `
ingress:
  provider: nginx
  default_backend: true
  default_ingress_class: false
  manifest: nginx.yaml
  network_mode: hostNetwork
  https_port: 8443
  dns_policy: Default
  options: {log-format-upstream: "<$host> & é"}
  extra_args: {v: 2, watch-ingress-without-class: "true"}
  node_selector: {a: b}
  tolerations: [{key: k}]
  update_strategy: {strategy: OnDelete}
  extra_volumes: [{name: v, emptyDir: {}}]
  extra_volume_mounts: [{name: v, mountPath: /v}]
  nginx_ingress_controller_priority_class_name: high`},
		{"ingress", "e1beefd3c90769c08ac7570d43a70c5d",
			`ingress: {provider: nginx, default_backend: true, extra_envs: [{name: A, value: hunter2}]}`},
		{"ingress", "54fe58c5878c96c618186c54162a97e4",
			`ingress: {provider: nginx, options: {ssl-session-ticket-key: hunter2}}`},
		{"ingress", "0b290e9a8402270e42519695ba7bed5f",
			`ingress: {provider: nginx, extra_args: {url: "https://u:hunter2@a.test"}}`},
	} {
		t.Run(test.digest, func(t *testing.T) {
			c := running(t, test.settings)
			opened := openFormat1(t, c, test.addon, test.digest)
			hasSecret := strings.Contains(test.settings, "hunter2")
			if migrated := opened.Takeover.Kept[test.addon] != test.digest; migrated == hasSecret {
				t.Errorf("opening gives %s", opened.Takeover.Kept)
			}
			// A save may come before the file is recorded, or with it.
			for _, kept := range []map[string]string{
				opened.Takeover.Kept, templates.MigrateSettings(c, opened.Takeover.Kept),
			} {
				opened.Takeover.Kept = kept
				saved := encode(t, opened)
				r, err := Decode(saved)
				if err != nil || strings.Contains(string(saved), "hunter2") {
					t.Fatalf("saved %s: %v", kept, err)
				}
				checkKeptUntilEdited(t, test.addon, test.settings, r.Takeover.Kept[test.addon])
			}
			if opened.Takeover.Kept[test.addon] != templates.Settings(c, test.addon) {
				t.Errorf("with the file at hand it is still %s", opened.Takeover.Kept)
			}
		})
	}
}

func checkKeptUntilEdited(t *testing.T, addon, settings, fingerprint string) {
	t.Helper()
	c := running(t, settings)
	for range 2 {
		if !templates.HasSettings(c, addon, fingerprint) {
			t.Errorf("%s is not kept with default_backend: %t", fingerprint, c.Ingress.DefaultBackend)
		}
		c.Ingress.DefaultBackend = !c.Ingress.DefaultBackend
	}
	c.Network.MTU, c.DNS.ReverseCIDRs, c.Ingress.HTTPPort = 1300, []string{"192.0.2.0/24"}, 81
	if templates.HasSettings(c, addon, fingerprint) {
		t.Errorf("%s is kept after an edit", fingerprint)
	}
	edited := strings.ReplaceAll(settings, "hunter2", "hunter3")
	if edited != settings && templates.HasSettings(running(t, edited), addon, fingerprint) {
		t.Errorf("%s is kept after its secret has changed", fingerprint)
	}
}
