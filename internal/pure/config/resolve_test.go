package config

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func resolved(t *testing.T, text string, running Pinned) *Cluster {
	t.Helper()
	c, report := Parse([]byte(oneNode + text))
	if err := report.Err("file"); err != nil {
		t.Fatal(err)
	}
	c, err := c.Resolve(running)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func adopted() Pinned {
	return Pinned{
		"v1.29.6", PluginWeave, DNSKubeDNS, ProviderNone, IngressNginx, "10.1.0.0/16", "10.2.0.0/16", "10.2.0.3",
		"k8s.test", "/opt/rke",
	}
}

func TestResolve(t *testing.T) {
	same(t, resolved(t, "", Pinned{}).Pinned(), Pinned{
		DefaultKubernetes, PluginDefault, DNSCoreDNS, MonitoringMetricsServer, IngressTraefik,
		"10.42.0.0/16", "10.43.0.0/16", "10.43.0.10", "cluster.local", "/",
	})
	same(t, resolved(t, "", adopted()).Pinned(), adopted())
	const repeated = "kubernetes_version: 1.29\nprefix_path: /\nnetwork: {plugin: weave}\ndns: {provider: kube-dns}"
	same(t, resolved(t, repeated, adopted()).Pinned(), adopted())
	same(t, resolved(t, "kubernetes_version: 1.30", adopted()).KubernetesVersion, "v1.30.14")
	same(t, resolved(t, "kubernetes_version: v1.31.2-rancher2-1", adopted()).KubernetesVersion, "v1.31.2")
	switched := resolved(t, "network: {plugin: flannel-policy}", Pinned{NetworkPlugin: PluginFlannel})
	same(t, switched.Network.Plugin, PluginDefault)
	dualStack := resolved(t, "services: {kube-api: {service_cluster_ip_range: 'fd00::/112, 10.96.0.0/12'}}", Pinned{})
	same(t, dualStack.Pinned().ClusterDNS, "fd00::a")
	resolved(t, "services: {kube-api: {extra_args: {cloud-config: a}}}", adopted())
	resolved(t, "system_images: {kubelet: 'mine/kubelet:v1.29.1', kube_proxy: 'mine/proxy:v1.0.0', "+
		"kube_scheduler: 'mine/scheduler:new'}", adopted())
}

func TestResolveRefuses(t *testing.T) {
	for _, test := range []struct {
		text    string
		running Pinned
		want    string
	}{
		{"network: {plugin: canal}", adopted(), "network.plugin: cannot change from weave to canal"},
		{"services: {kube-controller: {cluster_cidr: 10.42.0.0/16}}", adopted(), "cluster_cidr: cannot change"},
		{
			"services: {kube-api: {service_cluster_ip_range: 10.43.0.0/16}}", adopted(),
			"service_cluster_ip_range: cannot change",
		},
		{"services: {kubelet: {cluster_dns_server: 10.2.0.10}}", adopted(), "cluster_dns_server: cannot change"},
		{"prefix_path: /data", adopted(), "prefix_path: cannot change"},
		{"network: {plugin: weave}", Pinned{}, "no longer maintained"},
		{"dns: {provider: kube-dns}", Pinned{}, "use coredns"},
		{"services: {kube-api: {extra_args: {cloud-config: a}}}", Pinned{}, "gone since Kubernetes 1.33"},
		{
			"kubernetes_version: 1.30\nsystem_images: {kubelet: 'mine/kubelet:v1.29.6-iscsi'}", adopted(),
			"system_images.kubelet: its tag says Kubernetes 1.29",
		},
		{
			"system_images: {kube_apiserver: 'mine/api:v1.37.2'}", adopted(),
			"its tag says Kubernetes 1.37, and the cluster is to run v1.29.6",
		},
		{"", Pinned{KubernetesVersion: "v1.26.4-rancher2-1"}, "1.26 is not supported"},
	} {
		c, _ := Parse([]byte(oneNode + test.text))
		if _, err := c.Resolve(test.running); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v", test.text, err)
		}
	}
}

func TestVersionSteps(t *testing.T) {
	all := SupportedVersions()
	same(t, all[len(all)-1].String(), DefaultKubernetes)
	same(t, UpgradePath(Version{1, 31, 4}, Version{1, 34, 3}), []Version{{1, 32, 13}, {1, 33, 13}, {1, 34, 3}})
	same(t, UpgradePath(Version{1, 31, 4}, Version{1, 31, 4}), nil)
	for running, want := range map[Version][]Version{
		{3, 5, 16}: {{3, 5, 33}, {3, 6, 14}, {3, 7, 1}},
		{3, 5, 32}: {{3, 6, 14}, {3, 7, 1}},
		{3, 6, 5}:  {{3, 6, 14}, {3, 7, 1}},
		{3, 6, 17}: {{3, 7, 1}},
		{3, 7, 5}:  nil,
	} {
		var hops []Version
		for next := NextEtcd(running, Version{3, 7, 1}); next != running; next = NextEtcd(running, Version{3, 7, 1}) {
			running, hops = next, append(hops, next)
		}
		same(t, hops, want)
	}
}

func TestImages(t *testing.T) {
	kubelet := func(text string) string { return resolved(t, text, Pinned{}).Images().Kubelet }
	const tools = "\nservices: {kubelet: {volume_tools: true}}"
	same(t, kubelet("kubernetes_version: 1.30"+tools), "ghcr.io/siderolabs/kubelet:v1.30.14")
	same(t, kubelet("kubernetes_version: 1.31"+tools), "ghcr.io/siderolabs/kubelet:v1.31.14-fat")
	same(t, kubelet("kubernetes_version: 1.31"), "ghcr.io/siderolabs/kubelet:v1.31.14")

	c := resolved(t, `private_registries: [{url: "https://mirror.test/k8s/", is_default: true}]
system_images:
  etcd: own.test/etcd:v3.6.17
  coredns: rancher/mirrored-coredns-coredns:1.11.1
  nginx_proxy: old.test/rancher/rke-tools:v0.1.105
`, Pinned{})
	same(t, c.EtcdVersion(), Version{3, 6, 17})
	same(t, c.EtcdImage(Version{3, 5, 33}), "mirror.test/k8s/coreos/etcd:v3.5.33")
	same(t, c.HelperImage(), "mirror.test/k8s/library/busybox:1.37.0")
	mirrored := func(image string) bool { return strings.HasPrefix(image, "mirror.test/k8s/") }
	same(t, slices.DeleteFunc(c.ImageList(), mirrored), []string{"own.test/etcd:v3.6.17"})

	bare := resolved(t, "network: {plugin: none}\ndns: {provider: none}\ningress: {provider: none}\n"+
		"monitoring: {provider: none}", Pinned{})
	same(t, bare.AddonImages(), []string{"registry.k8s.io/pause:3.10.2"})
}

func TestSchedule(t *testing.T) {
	type schedule struct {
		Every, Keep time.Duration
		On          bool
	}
	for etcd, want := range map[string]schedule{
		"{}":                                   {12 * time.Hour, 72 * time.Hour, true},
		"{snapshot: false}":                    {12 * time.Hour, 72 * time.Hour, false},
		"{creation: 5m, retention: 1h}":        {5 * time.Minute, time.Hour, true},
		"{backup_config: {interval_hours: 2}}": {2 * time.Hour, 12 * time.Hour, true},
		"{backup_config: {enabled: false}}":    {12 * time.Hour, 72 * time.Hour, false},
	} {
		every, keep, on := clean(t, oneNode+"services: {etcd: "+etcd+"}").Schedule()
		same(t, schedule{every, keep, on}, want)
	}
}

func TestMaxUnavailable(t *testing.T) {
	both := func(workers, controlPlane int) [2]int { return [2]int{workers, controlPlane} }
	same(t, both(clean(t, oneNode).MaxUnavailable(9, 3)), both(1, 1))
	same(t, both(clean(t, oneNode).MaxUnavailable(39, 3)), both(3, 1))
	tuned := clean(t, oneNode+"upgrade_strategy: {max_unavailable_worker: 4, max_unavailable_controlplane: 50%}")
	same(t, both(tuned.MaxUnavailable(9, 5)), both(4, 2))
}

func TestSoak(t *testing.T) {
	same(t, clean(t, oneNode).UpgradeStrategy.Soak(), 0)
	same(t, clean(t, oneNode+"upgrade_strategy: {soak_time: 0}").UpgradeStrategy.Soak(), 0)
	same(t, clean(t, oneNode+"upgrade_strategy: {soak_time: 1m30s}").UpgradeStrategy.Soak(), 90*time.Second)
}

func TestPathsFor(t *testing.T) {
	for _, want := range []Paths{
		{"cluster.yml", "./cluster.rkestate", "./kube_config_cluster.yml", "./cluster_certs"},
		{"env/a.b.yaml", "env/a.b.rkestate", "env/kube_config_a.b.yaml", "env/a.b_certs"},
		{"/x.d/prod", "/x.d/prod.rkestate", "/x.d/kube_config_prod", "/x.d/prod_certs"},
	} {
		same(t, PathsFor(want.Config), want)
	}
}

func TestDualStackFlannelNeedsAnInterfaceForIPv6Nodes(t *testing.T) {
	const dual = "10.42.0.0/16,fd00:42::/56"
	for _, test := range []struct {
		address, more string
		running       Pinned
		refused       bool
	}{
		{"2001:db8::1", "services: {kube-controller: {cluster_cidr: '" + dual + "'}}", Pinned{}, true},
		{"2001:db8::1", "", Pinned{ClusterCIDR: dual}, true},
		{"2001:db8::1", "network: {options: {flannel_iface: eth0}}", Pinned{ClusterCIDR: dual}, false},
		{"2001:db8::1", "network: {flannel_network_provider: {iface: eth0}}", Pinned{ClusterCIDR: dual}, false},
		{"2001:db8::1", "", Pinned{ClusterCIDR: dual, NetworkPlugin: PluginCalico}, false},
		{"2001:db8::1", "", Pinned{ClusterCIDR: "fd00:42::/56"}, false},
		{"192.0.2.1", "", Pinned{ClusterCIDR: dual}, false},
	} {
		text := "nodes: [{address: a, user: u, role: [etcd, controlplane, worker], internal_address: '" + test.address +
			"'}]\n" + test.more
		c, _ := Parse([]byte(text))
		_, err := c.Resolve(test.running)
		if (err != nil) != test.refused ||
			err != nil && !strings.Contains(err.Error(), "network.options.flannel_iface") {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestARemovedGateStopsOnlyTheUpgradeThatLacksIt(t *testing.T) {
	for version, refused := range map[string]bool{"1.36": false, "1.37": true} {
		text := oneNode + "kubernetes_version: " + version +
			"\nservices: {scheduler: {extra_args: {feature-gates: SidecarContainers=true}}}"
		c, _ := Parse([]byte(text))
		if _, err := c.Resolve(Pinned{KubernetesVersion: "v1.36.3"}); (err != nil) != refused {
			t.Errorf("%s: got %v", version, err)
		}
	}
}

func TestTheKubeletIsNotSentToCRIDockerd(t *testing.T) {
	for socket, kept := range map[string]string{
		"/var/run/cri-dockerd.sock": "", "/var/run/dockershim.sock": "", "/run/crio/crio.sock": "/run/crio/crio.sock",
	} {
		c, report := Parse([]byte(oneNode +
			"services: {kubelet: {extra_args: {container-runtime-endpoint: " + socket + "}}}"))
		same(t, c.Services.Kubelet.ExtraArgs["container-runtime-endpoint"], kept)
		same(t, len(report.Warnings), 1)
	}
}

func TestSettingsThatCannotHoldDrawAWarning(t *testing.T) {
	for text, warnings := range map[string]int{
		"services: {kubelet: {extra_args: {cgroup-driver: systemd}}}": 1,
		"network: {enable_br_netfilter: false}":                       1,
		"network: {enable_br_netfilter: false, plugin: calico}":       0,
	} {
		if _, report := Parse([]byte(oneNode + text)); len(report.Warnings) != warnings {
			t.Errorf("%s: got %v", text, report)
		}
	}
}
