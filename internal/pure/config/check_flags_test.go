package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestFlagTableCoversEveryRelease(t *testing.T) {
	for _, v := range SupportedVersions() {
		c := Cluster{KubernetesVersion: v.String()}
		for _, p := range c.programs() {
			if names := flagTable()[p.name].namesIn(p.minor); len(names) < 40 {
				t.Errorf("%s has %d flags in %s%d; run `make flags`", p.name, len(names), p.line, p.minor)
			}
		}
		_, hasPlugin := flagTable()[admissionPlugins].find("NodeRestriction", v.Minor)
		if !hasPlugin || len(flagTable()[featureGates].namesIn(v.Minor)) < 100 {
			t.Errorf("%s lacks plugins or gates; run `make flags`", v)
		}
	}
}

// withFlags gives the lines that follow the nodes. The flags are on the file's third.
func withFlags(version, service, flags string) string {
	return fmt.Sprintf("kubernetes_version: %q\nservices: {%s: {extra_args: {%s}}}\n", version, service, flags)
}

func TestFlagsThatCannotWork(t *testing.T) {
	for _, test := range []struct{ version, service, flags, want string }{
		{"1.34", "kube-api", "repair-malformed-updates: false", "not a flag of kube-apiserver in any"},
		{"", "kube-controller", "address: 127.0.0.1", "write bind-address"},
		{"1.28", "scheduler", "port: 0", "not a flag of kube-scheduler"},
		{"1.36", "kubelet", "max-pod: 200", `did you mean "max-pods"?`},
		{"1.34", "kubeproxy", "max-pods: 200", "not a flag of kube-proxy"},
		{"1.34", "etcd", "quota_backend_bytes: 1", `did you mean "quota-backend-bytes"?`},
		{"1.28", "kube-api", "authorization-config: /a", "comes only with Kubernetes 1.29"},
		{"1.34", "kube-api", "enable-admission-plugins: 'NodeRestriction,AlwaysPull'", "not an admission plugin"},
		{"1.34", "kubelet", "feature-gates: NodeSwop=true", "not a feature gate"},
		{"1.34", "kubelet", "feature-gates: NodeSwap", "needs =true or =false"},
		{"1.34", "kubelet", "max-pods: hunter2", "takes a whole number"},
		{"1.34", "kube-api", "profiling: no", "takes true or false"},
		{"1.34", "kube-api", "event-ttl: 3d", "takes a duration"},
		{"1.34", "etcd", "heartbeat-interval: 500ms", "takes a whole number"},
		{"1.34", "kubelet", "version: true", "print a text and exit"},

		{"1.34", "kube-api", "bind-address: 192.0.2.1", "both on 127.0.0.1"},
		{"1.34", "kube-api", "bind_address: 192.0.2.1", "both on 127.0.0.1"},
		{"1.34", "kube-api", "secure-port: 443", "port 6443"},
		{"1.34", "kubelet", "hostname-override: other", "every node this name"},
		{"1.34", "kube-api", "authentication-config: /a, oidc-issuer-url: 'https://a'", "both oidc-issuer-url and"},
		{"1.34", "kube-api", "authorization-config: /a, authorization-mode: RBAC", "both authorization-mode and"},
		{"1.34", "kube-api", "oidc-issuer-url: 'https://a'", "oidc-client-id"},
		{"1.34", "kube-api", "oidc-issuer-url: 'http://a', oidc-client-id: a", "https://"},
		{"1.34", "kube-api", "admission-control: AlwaysPullImages", "write enable-admission-plugins"},
		{"1.34", "kube-api", "enable-admission-plugins: Priority, disable-admission-plugins: Priority", "keep one"},
		{"1.34", "kube-controller", "node-cidr-mask-size: 24, node-cidr-mask-size-ipv4: 24", "keep one"},
		{"1.34", "etcd", "force-new-cluster: true", "manages etcd's members"},
		{"1.34", "etcd", "heartbeat-interval: 500, election-timeout: 2000", "five times"},
		{"1.34", "etcd", "election-timeout: 400", "five times"},
		{"1.34", "etcd", "heartbeat-interval: 20000", "to 50000"},
		{"1.34", "etcd", "tls-min-version: TLS1.3, cipher-suites: a", "choice of ciphers"},
	} {
		text := oneNode + withFlags(test.version, test.service, test.flags)
		for _, text := range []string{text, strings.Replace(text, "extra_args", "extra_args_array", 1)} {
			_, report := Parse([]byte(text))
			if !mentions(report.Errors, 3, test.want) || mentions(report.Errors, 3, "hunter2") {
				t.Errorf("%swant %q, got %v", text, test.want, report)
			}
			if lenient := report.Lenient(); len(lenient.Errors) > 0 {
				t.Errorf("%swould stop `rke remove`: %v", text, lenient.Errors)
			}
		}
	}
}

func TestFlagsThatWork(t *testing.T) {
	for _, test := range [][3]string{
		{"1.31", "kubelet", "housekeeping-interval: 10s, max_pods: 0x80, version: false"},
		{"1.31", "kubelet", "boot-id-file: /a"},
		{"1.34", "kube-controller", "node-sync-period: 10s"}, // which --help leaves out
		{"1.34", "kube-api", "bind-address: '::', secure-port: 6443, feature-gates: 'kube:NodeSwap=true, AllBeta=1'"},
		{"1.34", "kube-api", "oidc-issuer-url: 'https://a', oidc-client-id: a"},
		{"1.29", "kubelet", "feature-gates: 'ServerSideApply=true'"}, // a stable gate, which --help leaves out too
		{"1.34", "kubelet", "hostname-override: 192.0.2.1"},
		{"1.34", "etcd", "heartbeat-interval: 500, force-new-cluster: false"},
		{"1.31", "etcd", "election-timeout: 5000, experimental-initial-corrupt-check: true"},
	} {
		if _, report := Parse([]byte(oneNode + withFlags(test[0], test[1], test[2]))); report.Errors != nil {
			t.Errorf("%v: %v", test, report.Errors)
		}
	}
}

func TestABuildThatRKEDoesNotKnowOnlyWarns(t *testing.T) {
	const flags = "own-flag: a, feature-gates: Own=true"
	for _, text := range []string{
		withFlags("1.34", "kubelet", flags) + "system_images: {kubelet: example.com/kubelet:v1.34.1}",
		withFlags("1.34.99", "kubelet", flags),
		withFlags("1.34", "etcd", flags) + "system_images: {etcd: example.com/etcd:v3.6.1}",
	} {
		c, report := Parse([]byte(oneNode + text))
		if _, err := c.Resolve(Pinned{}); err != nil || report.Errors != nil ||
			!mentions(report.Warnings, 3, "unless your build") {
			t.Errorf("%s\ngot %v and %v", text, report, err)
		}
	}
	other := withFlags("1.34", "kubelet", flags) + "system_images: {kube_proxy: example.com/proxy:v1.34.1}"
	if _, report := Parse([]byte(oneNode + other)); !mentions(report.Errors, 3, "own-flag") {
		t.Errorf("another component's pin excused the flag: %v", report)
	}
}
