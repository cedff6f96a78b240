package config

import (
	"fmt"
	"strings"
	"testing"
)

func resolveIngress(t *testing.T, block string, running Pinned) (*Cluster, error) {
	t.Helper()
	c, report := Parse([]byte("nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]\n" +
		"ingress: {" + block + "}"))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	return c.Resolve(running)
}

func TestTraefikDropsNoAccessRule(t *testing.T) {
	for block, restricts := range map[string]bool{
		"options: {whitelist-source-range: 192.0.2.0/24}": true, "options: {block-cidrs: 192.0.2.0/24}": true,
		"options: {global-auth-url: 'http://auth/'}": true, "options: {enable-modsecurity: true}": true,
		"options: {server-snippet: 'deny all;'}": true, "extra_args: {watch-namespace: public}": true,
		"extra_args: {disable-catch-all: ''}": true, "extra_args: {ingress-class: public}": true,
		"options: {enable-modsecurity: false, block-cidrs: '', hsts: true}": false,
		"extra_args: {ingress-class: nginx, disable-catch-all: false}":      false,
	} {
		for _, running := range []string{"", IngressTraefik} {
			_, err := resolveIngress(t, block, Pinned{IngressProvider: running})
			if (err != nil) != restricts || restricts && !strings.Contains(err.Error(), "provider: nginx") {
				t.Errorf("%s, running %q: got %v", block, running, err)
			}
		}
		withoutTraefik := map[string]string{"": IngressNginx, ", provider: nginx": "", ", provider: none": ""}
		for more, running := range withoutTraefik {
			if _, err := resolveIngress(t, block+more, Pinned{IngressProvider: running}); err != nil {
				t.Errorf("%s%s, running %q: %v", block, more, running, err)
			}
		}
	}
}

func TestIngressPorts(t *testing.T) {
	for block, want := range map[string]string{
		"": "{80 443 10254 0} [80 443]",
		"provider: nginx, extra_args: {https-port: 8443}":                         "{80 8443 10254 8444} [80 443]",
		"network_mode: hostNetwork, http_port: 81, extra_args: {https-port: 444}": "[80 444]",
		"extra_args: {http-port: 81, entryPoints.web.address: '[::]:82/tcp'}":     "{82 443",
		"provider: nginx, network_mode: none, extra_args: {healthz-port: 1}":      "{80 443 1 8443} []",
		"provider: nginx, extra_args: {validating-webhook: ':9443'}":              "9443}",
		"provider: nginx, extra_args: {http-port: eighty}":                        "http-port: \"eighty\" does not end",
		"extra_args: {http-port: 443}":                                            "three different ports",
	} {
		c, err := resolveIngress(t, block, Pinned{})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Ingress.Ports(), c.Ingress.HostPorts())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", block, got, want)
		}
	}
}
