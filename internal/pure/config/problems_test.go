package config

import (
	"strings"
	"testing"
)

type problemCase struct {
	text string
	line int
	want string
}

// file puts a sound node before a text that lists none.
func (p problemCase) file() string {
	if strings.HasPrefix(p.text, "nodes:") {
		return p.text
	}
	return oneNode + p.text
}

// withNode lists a sound node on line 2 and another, with the given keys, on line 3.
func withNode(keys string) string {
	return "nodes:\n- {address: a, user: u, role: [etcd, controlplane, worker]}\n- {user: u, " + keys + "}\n"
}

// Where a case holds "hunter2", that stands for a secret.
func errorCases() []problemCase {
	return []problemCase{
		{"api_virtual_ip: 10.0.0.100/24", 2, "bare IP address"},
		{"api_virtual_ip: fd00::1", 2, "IPv4"},
		{"api_virtual_ip: 127.0.0.2", 2, "cannot be a host's address"},
		{"services: {kube-api: {open_health_checks: true, extra_args: {oidc-groups-claim: g}}}", 2,
			"open_health_checks"},
		{"services: {etcd: {backup_config: {encrypt_to: [~/.ssh/id.pub]}}}", 2, "text of a public key"},
		{"services: {etcd: {backup_config: {encrypt_to: []}}}", 2, "in the clear"},
		{"services: {etcd: {backup_config: {encrypt_to: [AGE-SECRET-KEY-1QQQQQQQQQQQQQQQQQQ]}}}", 2, "private key"},
		{"nodes: []", 1, "run `rke remove`"},
		{"nodes:\n  address: a", 1, "expected a list"},
		{"nodes:\n  - address: a\n    user: u\n    role: etcd\n   port: 22\n", 5, "not valid YAML"},
		{"nodes: [{address: a, user: u, role: [worker]}]", 1, "no node has the etcd role"},
		{"network:\n\tplugin: canal", 3, "not tabs"},
		{"cluster_name:\u00A0a\ndns: {}", 2, "no-break spaces"},
		{"network:\n\u00A0\u00A0plugin: canal", 3, "invisible character"},
		{"```", 2, "Markdown"},
		{"# caf\xe9", 2, "not UTF-8"},
		{"cluster_name: a\x1b", 2, "U+001B"},
		{`cluster_name: "a\0"`, 2, "NUL"},
		{"cluster_name: {{ name }}", 2, "render it first"},
		{"ssh_agent_auth: maybe", 2, "true or false"},
		{"addon_job_timeout: 30s", 2, "without a unit"},
		{"private_registries:\n- password: *hunter2", 3, "put it in quotes"},
		{"private_registries:\n- password: !hunter2", 3, "put it in quotes"},
		{"private_registries:\n- password: [hunter2]", 3, "expected a single value"},
		{"private_registries:\n- {password:hunter2}", 3, "space after the colon"},
		{"private_registries:\n- password: {env: hunter2}", 3, "{from_env: NAME}"},
		{"private_registries:\n- url: u:hunter2@example.com", 3, "expected host"},
		{"services: {kubelet: {config: {maxPod: 9}}}", 2, `did you mean "maxPods"?`},
		{"services: {kubelet: {config: {logging: {verbose: 9}}}}", 2, "logging.verbose: is no field"},
		{"services: {kubelet: {config: {maxPods: many}}}", 2, "wrong type"},
		{"services: {kubelet: {config: {evictionHard: {memory.availble: 1Gi}}}}", 2, `"memory.available"?`},
		{"services: {kubelet: {config: {kubeReserved: {memory: 1GB}}}}", 2, "not a quantity"},
		{"services: {kubelet: {config: {evictionSoft: {memory.available: 1Gi}}}}", 2, "evictionSoftGracePeriod"},
		{"services: {kubelet: {config: {featureGates: {NoSuchGate: true}}}}", 2, "NoSuchGate"},
		{"services: {kubelet: {config: {maxPods: 9}, extra_args: {config: /a}}}", 2, "keep one of the two"},
		{withNode("address: b, role: worker, kubelet: {extra_args: {max-pod: 9}}"), 3, "max-pod"},
		{withNode("address: b, role: worker, kubelet: {extra_args: {root-dir: /a}}"), 3, "cannot differ"},
		{"files: [{path: a, content: hunter2}]", 2, "absolute path"},
		{"files: [{path: /a/, content: hunter2}]", 2, "whole path"},
		{"files: [{path: /a, content: b, nodes: [c]}]", 2, "not the name or address of a node"},
		{"services: {kubelet: {config: {tlsPrivateKeyFile: /a}}}", 2, "set both"},
		{"files: [{path: /a}]", 2, "content: is missing"},
		{"files: [{path: /a, content: hunter2, mode: rw}]", 2, "octal mode"},
		{"files: [{path: /a, content: hunter2, role: [etcd]}]", 2, "is not one of path"},
		{"files: [{path: /a, content: hunter2, roles: []}]", 2, "is empty"},
		{"files: [{path: /a, content: hunter2, roles: [wroker]}]", 2, `"worker"?`},
		{"files: [{path: /run/a, content: hunter2}]", 2, "after a reboot"},
		{"files: [{path: /etc/kubernetes/ssl/kube-ca.pem, content: hunter2}]", 2, "its own files"},
		{"files: [{path: /a, content: hunter2}, {path: /a/b, content: c}]", 2, "clashes"},
		{withNode("role: worker"), 3, "address: is missing"},
		{withNode("address: b"), 3, "role: is missing"},
		{withNode("address: b, role: wroker"), 3, `did you mean "worker"?`},
		{withNode("address: A, role: worker"), 3, "also the address of the node on line 2"},
		{withNode("address: b, hostname_override: A, role: worker"), 3, "also the name"},
		{withNode("address: 'b; reboot', role: worker"), 3, "not an IP address or a host name"},
		{withNode("address: 10.0.0.256, role: worker"), 3, "not an IP address or a host name"},
		{withNode("address: 'b:22', role: worker"), 3, "has a port"},
		{withNode("address: '2001:db8::1', role: worker"), 3, "add a hostname_override"},
		{withNode("address: b, role: worker, hostname_override: b_1"), 3, "not a node name"},
		{withNode("address: b, role: worker, port: 70000"), 3, "not a port"},
		{withNode("address: b, role: worker, labels: {a: b c}"), 3, `the value "b c"`},
		{withNode("address: b, role: worker, taints: [{key: a}]"), 3, "needs an effect"},
		{"kubernetes_version: v1.27.16-rancher1-1", 2, "with RKE1 first"},
		{"kubernetes_version: 1.99", 2, "newer rke"},
		{"kubernetes_version: latest", 2, "not a version"},
		{"prefix_path: opt", 2, "absolute"},
		{"prefix_path: /a:/b", 2, "colon"},
		{"api_endpoint: https://a", 2, "host:port"},
		{"authentication: {strategy: webhook}", 2, "x509|webhook"},
		{"upgrade_strategy: {max_unavailable_worker: 0%}", 2, "above zero"},
		{"upgrade_strategy: {soak_time: -1s}", 2, "shorter than 0s"},
		{"upgrade_strategy: {soak_time: 30}", 2, "not a duration"},
		{"services: {containerd: {root: /var/lib/docker/}}", 2, "directory of its own"},
		{"services: {kubelet: {extra_binds: ['/a:b']}}", 2, "/host/path:/container/path"},
		{"services: {kubelet: {extra_binds: ['/a:/b:readonly']}}", 2, "bind options"},
		{"services: {kubelet: {extra_env: ['A B=hunter2']}}", 2, "NAME=value"},
		{"services: {kubelet: {extra_args: {a=hunter2: }}}", 2, "name: value"},
		{"services: {kubelet: {extra_args: {network-plugin: cni}}}", 2, "is not a flag of kubelet"},
		{
			"kubernetes_version: 1.35\nservices: {kubelet: {extra_args: {pod-infra-container-image: a}}}", 3,
			"gone since Kubernetes 1.35",
		},
		{
			"kubernetes_version: 1.31\nservices: {kube-api: {extra_args: {disable-admission-plugins: " +
				"PersistentVolumeLabel}}}", 3, "gone since Kubernetes 1.31",
		},
		{
			"kubernetes_version: 1.29\nservices: {kubelet: {extra_args: {feature-gates: " +
				"'A=true,SeccompDefault=true'}}}", 3, "SeccompDefault is gone since Kubernetes 1.29",
		},
		{"kubernetes_version: 1.34\nservices: {etcd: {extra_args: {enable-v2: false}}}", 3, "gone since etcd 3.6"},
		{
			"services: {etcd: {extra_args: {snapshot-count: 1}, extra_env: [ETCD_SNAPSHOT_COUNT=1]}}", 2,
			"repeats the flag",
		},
		{"services: {etcd: {extra_args: {initial-cluster-state: new}}}", 2, "manages etcd's members"},
		{"services: {etcd: {retention: 3d}}", 2, "longest unit is h"},
		{"services: {etcd: {external_urls: ['https://e:2379']}}", 2, "ca_cert: is needed"},
		{"services: {etcd: {backup_config: {s3backupconfig: {bucket_name: b}}}}", 2, "endpoint"},
		{
			"services: {etcd: {backup_config: {s3backupconfig: {bucket_name: b, endpoint: e, custom_ca: ca.pem}}}}", 2,
			"not a PEM certificate",
		},
		{"services: {kube-controller: {cluster_cidr: 10.42.0.0}}", 2, "not a range"},
		{"network: {plugin: cilium}", 2, "not one of"},
		{"dns: {hosts: {a: 'b }'}}", 2, "its IP address"},
		{"dns: {upstreamnameservers: [dns.example.com]}", 2, "not an IP address"},
		{"ingress: {http_port: 443}", 2, "must differ"},
		{"cloud_provider: {name: vsphere}", 2, "`name: external`"},
		{"system_images: {etcd: example.com/etcd:latest}", 2, "must name etcd's version"},
	}
}

func warningCases() []problemCase {
	return []problemCase{
		{"netwrok: {}", 2, `did you mean "network"?`},
		{"kubelet: {}", 2, "under services"},
		{"services: {kubelet: {config: {maxPods: 9}, extra_args: {max-pods: 8}}}", 2, "which wins"},
		{"services: {kubelet: {config: {cgroupDriver: systemd}}}", 2, "driver of each host's Docker"},
		{"kubernetes_version: 1.29\nservices: {kubelet: {config: {podLogsDir: /a}}}", 3, "before Kubernetes 1.30"},
		{"services: {kubelet: {config: {clusterDNS: [10.96.0.10]}}}", 2, "cluster_dns_server"},
		{"services:\n  network: {}", 3, "belongs at the top level"},
		{"services: {kube-proxy: {}}", 2, `did you mean "kubeproxy"?`},
		{"dns: {tolerations: [{tolerationSeconds: 1}]}", 2, `did you mean "tolerationseconds"?`},
		{"---\ndns: {}", 2, "only the first YAML document"},
		{"cluster_name: “a”", 2, "curly quotes"},
		{"nodes:\n- address: a\n  role: etcd\n  address: b\n", 4, "put `- ` before it"},
		{"nodes: [{address: a, role: etcd}]", 1, "~/.ssh/config"},
		{withNode("address: b, role: etcd"), 1, "use an odd number"},
		{withNode("address: b, role: worker, internal_address: a"), 3, "also the internal address"},
		{withNode("address: b, role: worker, <<: {user: v}"), 3, "Put << first"},
		{"kubernetes_version: v1.37.4", 2, "only up to v1.37.2"},
		{"services: {kubelet: {cluster_dns_server: 10.96.0.10}}", 2, "outside the service range"},
		{"services: {kube-controller: {cluster_cidr: 10.0.0.0/8}}", 2, "overlaps"},
		{"services: {kube-api: {extra_args: {cloud-config: a}}}", 2, "gone since Kubernetes 1.33"},
		{"services: {kube-api: {event_rate_limit: {configuration: {a: b}}}}", 2, "`enabled: true`"},
		{"services: {kubelet: {extra_args: {--v: 2}}}", 2, "without their dashes"},
		{"services: {etcd: {uid: 5}}", 2, "runs as root"},
		{"cloud_provider: {name: external, openstackCloudProvider: {globl: {a: b}}}", 2, `did you mean "global"?`},
		{"cloud_provider: {name: external, vsphereCloudProvider: {workspace: {a: b}}}", 2, "StorageClass"},
		{"network: {plugin: weave}", 2, "where it already runs"},
		{"network: {options: {flanel_iface: a}}", 2, `did you mean "flannel_iface"?`},
		{"dns: {provider: none, nodelocal: {ip_address: 169.254.20.10}}", 2, "installs no cache"},
		{"dns: {provider: kube-dns}", 2, "use coredns"},
		{"ingress: {provider: traefik, options: {hsts: true}}", 2, "no effect under Traefik"},
		{"system_images: {kubernetes: example.com/hyperkube:v1.30.1}", 2, "no hyperkube image"},
	}
}

func TestErrors(t *testing.T) {
	for _, test := range errorCases() {
		_, report := Parse([]byte(test.file()))
		if !mentions(report.Errors, test.line, test.want) ||
			mentions(append(report.Errors, report.Warnings...), test.line, "hunter2") {
			t.Errorf("%s\nwant %q on line %d, got %v", test.text, test.want, test.line, report)
		}
	}
}

func TestWarnings(t *testing.T) {
	for _, test := range warningCases() {
		_, report := Parse([]byte(test.file()))
		if len(report.Errors) > 0 || !mentions(report.Warnings, test.line, test.want) {
			t.Errorf("%s\nwant %q on line %d, got %v", test.text, test.want, test.line, report)
		}
	}
}

func TestEveryErrorIsReportedOnceAndNodesSurvive(t *testing.T) {
	c, report := Parse([]byte(withNode("address: [b], role: worker") + "prefix_path: a\n"))
	same(t, report.Err("f.yml").Error(), "f.yml:3: nodes[1].address: "+
		"expected a single value (in quotes if it holds `: ` or brackets), but found a list\n"+
		`f.yml:4: prefix_path: "a" must be an absolute path on the hosts`)
	same(t, len(c.Nodes), 1)
}
